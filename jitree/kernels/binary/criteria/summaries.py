"""Summarising a node by several sums: one for each class that it holds, or one for each numeric output.

The classes that are present in a node are *numbered* from 0, so that the cost of its search does not depend on the
absent ones. Before that, a class is known by its *label*, which is output * n_classes + class.
"""

import numpy as np

from jitree.kernels.binary.criteria.formulas import class_loss, class_scales, row_loss, side_score, sum_magnitude, term
from jitree.kernels.binary.criteria.residuals import padded_pairs, summarise_first_row, write_residuals
from jitree.kernels.binary.node import ClassCounts, Node, Scans, rounding_error, target
from jitree.kernels.binary.search.histogram import SearchScratch, add_crowded, is_crowded
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import convert, store


@inline
def _node_score(node: Node) -> float:
    terms = 0.0
    summed = 0.0
    for j in range(node.n_sums):
        terms += term(node.targets.formula, node.totals[j])
        summed += node.totals[j]
    return side_score(node.targets, terms, summed, node.weight)


# Classification.


@inline
def _count_classes(node: Node, classes: ClassCounts) -> None:
    """Number the classes present in order of appearance, and total their weights. Put each row's label in `labels`."""
    n = node.n
    n_outputs = node.targets.n_outputs
    n_classes = node.targets.n_classes
    pairs = node.pairs
    weights = classes.weights
    present = node.value_column
    labels = node.labels
    n_present = 0
    for output in range(n_outputs):
        for i in range(n):
            label = output * n_classes + int(target(node, i, output))
            labels[i * n_outputs + output] = label
            # Branch-free: the label is always written to the list, but it is counted only if it is new.
            present[n_present] = label
            n_present += weights[label] == 0
            weights[label] += pairs[2 * i]

    node_weight = 0.0
    for number in range(n_present):
        label = present[number]
        class_weight = weights[label]
        classes.numbers[label] = number
        node.totals[number] = class_weight
        weights[label] = 0.0
        node_weight += node.totals[number] if label < n_classes else 0.0  # the first output counts each row once
    node.n_sums = n_present
    node.weight = node_weight


@kernel
def _count_crowded_classes(node: Node, classes: ClassCounts, scratch: SearchScratch) -> None:
    """Do the work of `_count_classes` for one output with many rows to a class. It numbers classes by label."""
    class_pairs = classes.pairs
    for block in range(0, node.n, 8):
        _, targets = padded_pairs(node, block)
        labels = convert(targets, np.int32)
        store(node.labels, block, labels)
        store(classes.of_row, block, convert(labels, np.uint16))
    add_crowded(scratch, node.n, classes.of_row, 0, node.targets.n_classes, node.pairs, class_pairs)

    n_present = 0
    node_weight = 0.0
    for label in range(node.targets.n_classes):
        class_weight = class_pairs[2 * label]
        class_pairs[2 * label] = 0.0
        class_pairs[2 * label + 1] = 0.0
        # Branch-free: every class is written, and the next overwrites one that has no weight.
        classes.numbers[label] = n_present
        node.value_column[n_present] = label
        node.totals[n_present] = class_weight
        n_present += class_weight > 0
        node_weight += class_weight
    node.n_sums = n_present
    node.weight = node_weight


@inline
def _prepare_class_sums(node: Node, classes: ClassCounts, scans: Scans) -> None:
    """Replace each row's label by its class's number, and set up a search with one sum for each class."""
    labels = node.labels
    numbers = classes.numbers
    n_outputs = node.targets.n_outputs
    formula = node.targets.formula
    for i in range(node.n * n_outputs):
        labels[i] = numbers[labels[i]]
    magnitude, impurity_unit = class_scales(formula, node.weight)
    node.score = _node_score(node)
    node.scans = scans
    node.has_residuals = False
    node.loss = 0.0
    node.tolerance = rounding_error(node, node.weight * n_outputs * magnitude)
    node.gain_scale = 1.0 / n_outputs / impurity_unit
    node.masses = node.totals
    if node.limits.discount_subsets:  # nothing else reads the loss of such a node
        for number in range(node.n_sums):
            node.loss += node.totals[number] * class_loss(formula, node.value_amount[number])


@inline
def _prepare_two_classes(node: Node, scans: Scans) -> None:
    """Set up a search by residuals, for a target that is 0 in the node's first class and 1 in its second."""
    first_label = node.value_column[0]
    second_share = node.value_amount[1]
    distance = float(node.value_column[1] - first_label)
    write_residuals(node, scans, float(first_label), second_share * distance, 1.0 / distance)
    node.max_deviation = node.value_amount[0]
    node.min_deviation = -second_share


@routine
def summarise_classes(worker: Worker, may_split: int) -> None:
    """Summarise a classification node. One that has only two classes left gets residuals, if the fit can use them."""
    node = worker.node
    targets = node.targets
    routines = worker.routines
    if targets.n_outputs == 1 and node.n == 1:
        summarise_first_row(node)
        return
    if targets.n_outputs == 1 and is_crowded(node.n, targets.n_classes):
        _count_crowded_classes(node, worker.classes, worker.scratch)
    else:
        _count_classes(node, worker.classes)
    node.n_entries = node.n_sums
    node.pure = node.n_sums == targets.n_outputs  # one class in each output
    for number in range(node.n_sums):
        node.value_amount[number] = 1.0 if node.pure else node.totals[number] / node.weight
    if node.pure or not may_split:
        return
    if node.n_sums == 2 and (routines.for_residuals.scan or routines.for_residuals.try_side):
        _prepare_two_classes(node, routines.for_residuals)
    else:
        _prepare_class_sums(node, worker.classes, routines.for_sums)


# Regression.


@inline
def start_outputs(node: Node, scans: Scans) -> None:
    """Fill in the part of a regression node's summary that does not depend on the criterion.

    The node is marked as pure, and the caller clears that when it finds an output that varies.
    """
    n_outputs = node.targets.n_outputs
    weight = 0.0
    for i in range(node.n):
        weight += node.pairs[2 * i]
    node.scans = scans
    node.has_residuals = False
    node.weight = weight
    node.pure = True
    node.n_sums = n_outputs
    node.n_entries = n_outputs
    node.gain_scale = 1.0 / n_outputs


@kernel
def _summarise_output(node: Node, output: int) -> float:
    """Set one output's mean and total, and return its weighted loss."""
    first_target = target(node, 0, output)
    pairs = node.pairs
    formula = node.targets.formula
    positive = node.targets.positive
    # Targets are measured from the first row's, so that a large common level cancels. A `positive` criterion's are not:
    # they cannot cancel each other, and their mean must not round to zero.
    origin = 0.0 if positive else first_target
    offset_sum = 0.0
    for i in range(node.n):
        offset_sum += pairs[2 * i] * (target(node, i, output) - origin)
        node.pure &= target(node, i, output) == first_target
    mean = origin + offset_sum / node.weight

    summed = 0.0
    loss = 0.0
    for i in range(node.n):
        y = target(node, i, output)
        summed += pairs[2 * i] * (y if positive else y - mean)
        loss += row_loss(formula, pairs[2 * i], y, mean)
    node.value_amount[output] = mean
    node.totals[output] = summed
    node.masses[output] = summed if positive else 0.0  # a total about the mean is only rounding error
    return max(loss, 0.0)


@routine
def summarise_outputs(worker: Worker, may_split: int) -> None:
    """Summarise a regression node that predicts means, with one sum for each output."""
    node = worker.node
    start_outputs(node, worker.routines.for_sums)
    loss = 0.0
    magnitude = 0.0
    for output in range(node.n_sums):
        loss += _summarise_output(node, output)
        magnitude += sum_magnitude(node.targets.formula, node.totals[output], node.weight)
    node.score = _node_score(node)
    node.loss = loss
    node.tolerance = rounding_error(node, loss + magnitude)
    if node.pure:
        node.impurity = 0.0
        for output in range(node.n_sums):  # predict the target itself, which a computed mean may miss by rounding
            node.value_amount[output] = target(node, 0, output)
    else:
        node.impurity = loss / (node.weight * node.n_sums)
