"""Getting models in and out of production: files, Parquet, the scikit-learn import and warming up."""
