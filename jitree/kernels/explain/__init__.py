"""The kernels that explain a fitted model: SHAP values, permutation importance, proximities and quantiles."""
