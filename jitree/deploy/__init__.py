"""Getting models in and out of production: model files, Parquet, other libraries' models and warming up."""
