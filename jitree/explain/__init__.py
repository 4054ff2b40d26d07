"""Explaining fitted models and their splits. The public names are exported by `jitree`.

    public function                 its module, and then those that do the work
    shap_values, shap_interactions  shapley.py, interactions.py; shap_result.py, quadrature.py
    partial_dependence              partial_dependence.py; dependence.py, answers.py, inputs.py, feature_views.py
    oob_importance, oob_curve       out_of_bag.py; oob_evaluation.py, oob_permutation.py
    permutation_importance          held_out.py; shuffling.py
    select_features                 selection.py; shadows.py
    proximity                       proximity.py
    split_table, explain_node       split_tables.py; split_search.py, split_losses.py
    calibrate                       calibrate.py; honest_answers.py, cross_fitting.py;
                                    calibration_curves.py, thresholds.py
    report                          report/

An *input*, or *column*, is one of the user's columns, and a *feature* is what a tree tests: see `data/features.py`.
"""
