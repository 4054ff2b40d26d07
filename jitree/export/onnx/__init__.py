"""`export_onnx`: a model as an ONNX graph.

model.py        assembles the graph, and sums the trees' leaves
inputs.py       reads the graph's inputs into the matrix of features that the trees test
categories.py   a column's categories as codes, whatever their case, outer spaces and Unicode form
dates.py        a date's calendar features, from its seconds since 1970
ranks.py        tests on sets of categories, as cuts
trees.py        the trees, as the `TreeEnsemble` operator
stages.py       the output stages, from the sums to the prediction
graph.py        the builder that the others add to
"""
