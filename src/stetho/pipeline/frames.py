"""The detector's task: what it says of each frame."""

FINDINGS = ("crackle", "wheeze")
INTERFERENCES = ("noise", "tone", "speech")
OUTPUTS = (*FINDINGS, "breath", "poor", *INTERFERENCES)

LOUDNESS = "loudness"
"""Goes with the network's outputs: the amplitude of the breath sound."""

BREATH_SHARE = 0.4
"""`breath` is true for this first share of each cycle, roughly its inspiration."""
