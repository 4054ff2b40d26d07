"""Summarising a node by several sums: one for each class that it holds, or one for each numeric output."""

import numpy as np

from jitree.kernels.binary.criteria.formulas import class_loss, class_scales, row_loss, side_score, sum_magnitude, term
from jitree.kernels.binary.criteria.residuals import own_pairs, start_as_leaf, write_residuals
from jitree.kernels.binary.node import ClassCounts, Node, Scans, rounding_error, target
from jitree.kernels.binary.search.histogram import SearchScratch, add_crowded, is_crowded
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import convert, store


@inline
def _own_score(node: Node) -> float:
    terms = summed = 0.0
    for j in range(node.n_sums):
        terms = terms + term(node.targets.formula, node.totals[j])
        summed = summed + node.totals[j]
    return side_score(node.targets, terms, summed, node.weight)


@kernel
def _count_crowded_classes(node: Node, classes: ClassCounts, scratch: SearchScratch) -> None:
    """`_count_classes` for one output and many rows to a class."""
    sums = classes.pairs
    width = 0
    weight = 0.0
    for block in range(0, node.n, 8):
        labels = convert(own_pairs(node, block)[1], np.int32)
        store(node.labels, block, labels)
        store(classes.of_row, block, convert(labels, np.uint16))
    add_crowded(scratch, node.n, classes.of_row, 0, node.targets.n_classes, node.pairs, sums)
    for label in range(node.targets.n_classes):
        own = sums[2 * label]
        sums[2 * label] = 0.0
        sums[2 * label + 1] = 0.0
        classes.numbers[label] = width
        node.value_column[width] = label
        node.totals[width] = own
        width = width + (own > 0)
        weight = weight + own
    node.n_sums = width
    node.weight = weight


@inline
def _count_classes(node: Node, classes: ClassCounts) -> None:
    """List the classes present with their weights, in order of appearance, and number each row's."""
    n = node.n
    n_outputs = node.targets.n_outputs
    n_classes = node.targets.n_classes
    pairs = node.pairs
    weights = classes.weights
    present = node.value_column
    labels = node.labels
    width = 0
    weight = 0.0
    for output in range(n_outputs):
        for i in range(n):
            label = labels[i * n_outputs + output] = output * n_classes + int(target(node, i, output))
            present[width] = label
            width += weights[label] == 0
            weights[label] += pairs[2 * i]
    for number in range(width):
        label = present[number]
        classes.numbers[label], node.totals[number], weights[label] = number, weights[label], 0.0
        weight += node.totals[number] if label < n_classes else 0.0
    node.n_sums = width
    node.weight = weight


@inline
def _prepare_class_sums(node: Node, classes: ClassCounts, scans: Scans) -> None:
    labels = node.labels
    numbers = classes.numbers
    n_outputs = node.targets.n_outputs
    formula = node.targets.formula
    for i in range(node.n * n_outputs):
        labels[i] = numbers[labels[i]]
    magnitude, unit = class_scales(formula, node.weight)
    node.scans, node.has_residuals, node.score, node.loss = scans, False, _own_score(node), 0.0
    node.tolerance = rounding_error(node, node.weight * n_outputs * magnitude)
    node.gain_scale = 1.0 / n_outputs / unit
    node.masses = node.totals
    for number in range(node.n_sums if node.limits.discount_subsets else 0):
        node.loss += node.totals[number] * class_loss(formula, node.value_amount[number])


@routine
def summarise_classes(worker: Worker, may_split: int) -> None:
    node = worker.node
    targets = worker.node.targets
    routines = worker.routines
    if targets.n_outputs == 1 == node.n:
        start_as_leaf(node)
        return
    if targets.n_outputs == 1 and is_crowded(node.n, targets.n_classes):
        _count_crowded_classes(node, worker.classes, worker.scratch)
    else:
        _count_classes(node, worker.classes)
    node.n_entries = node.n_sums
    node.pure = node.n_sums == targets.n_outputs
    for number in range(node.n_sums):
        node.value_amount[number] = 1.0 if node.pure else node.totals[number] / node.weight
    if node.pure or not may_split:
        return
    if node.n_sums == 2 and (routines.for_residuals.scan or routines.for_residuals.try_side):
        first = node.value_column[0]
        share = node.value_amount[1]
        distance = float(node.value_column[1] - first)
        write_residuals(node, routines.for_residuals, float(first), share * distance, 1.0 / distance)
        node.max_deviation = node.value_amount[0]
        node.min_deviation = -share
    else:
        _prepare_class_sums(node, worker.classes, routines.for_sums)


@inline
def start_outputs(node: Node, scans: Scans) -> None:
    """What a node with one sum for each output has, whatever the criterion. It is pure until an output varies."""
    weight = 0.0
    n_outputs = node.targets.n_outputs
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
    """Set the output's mean and total, and return its weighted loss."""
    first = target(node, 0, output)
    pairs = node.pairs
    formula = node.targets.formula
    positive = node.targets.positive
    origin = 0.0 if positive else first  # positive targets cannot cancel, and their mean must not round to zero
    offset = summed = loss = 0.0
    for i in range(node.n):
        offset += pairs[2 * i] * (target(node, i, output) - origin)
        node.pure &= target(node, i, output) == first
    mean = origin + offset / node.weight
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
    node = worker.node
    loss = 0.0
    magnitude = 0.0
    start_outputs(node, worker.routines.for_sums)
    for output in range(node.n_sums):
        loss += _summarise_output(node, output)
        magnitude += sum_magnitude(node.targets.formula, node.totals[output], node.weight)
    node.loss, node.score, node.tolerance = loss, _own_score(node), rounding_error(node, loss + magnitude)
    node.impurity = 0.0 if node.pure else loss / (node.weight * node.n_sums)
    for output in range(node.n_sums if node.pure else 0):
        node.value_amount[output] = target(node, 0, output)
