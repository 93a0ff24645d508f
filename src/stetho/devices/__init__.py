"""A model as one ONNX file, from waveform to probabilities, for use without Python."""
