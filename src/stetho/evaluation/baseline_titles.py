"""What the baselines are called. A report of one recording names them without fitting any."""

BASELINE_TITLES = {
    "majority": "majority class",
    "device": "device only",
    "age_sex": "age and sex only",
}
