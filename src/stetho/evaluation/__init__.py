"""Splitting by patient, and measuring with intervals over patients."""
