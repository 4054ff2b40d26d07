"""The versioned state that pickles and model files carry (docs/model-files.md). Internal."""
