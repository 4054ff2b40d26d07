"""Getting models in and out of production: model files, Parquet, the scikit-learn import and warming up."""
