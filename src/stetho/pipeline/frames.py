"""The detector's task: what it says of each frame."""

FINDINGS = ("crackle", "wheeze")
INTERFERENCES = ("noise", "tone", "speech")
OUTPUTS = (*FINDINGS, "breath", "poor", *INTERFERENCES)

MEASURES = (LOUDNESS, PITCH, PROMINENCE, CLICKS) = ("loudness", "pitch", "prominence", "clicks")
"""These go with the network's outputs: the amplitude of the breath sound, the pitch of the
strongest tone and how far it stands out, and the number of clicks."""

BREATH_SHARE = 0.4
"""`breath` is true for this first share of each cycle, roughly its inspiration."""
