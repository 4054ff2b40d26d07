"""Summarising a node by several sums: one for each class that it holds, or one for each numeric output."""

import numpy as np

from jitree.kernels.binary.criteria.squared import load_pairs, write_residuals
from jitree.kernels.binary.search.histogram import add_crowded, is_crowded
from jitree.kernels.binary.worker import GINI, POISSON, Worker, rounding_error
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.lanes import convert, counting, store, where


@inline
def target(worker: Worker, i: int, output: int) -> float:
    plan = worker.plan
    return worker.pairs[2 * i + 1] if output == 0 else plan.y[worker.rows[i] * plan.n_outputs + output]


@kernel
def _count_crowded_classes(worker: Worker) -> None:
    """`_count_classes` for one output and many rows to a class."""
    codes, sums, width, weight = worker.negative, worker.histogram, 0, 0.0
    for block in range(0, worker.n, 8):
        labels = convert(
            where(counting(np.int64, 8) < worker.n - block, load_pairs(worker.pairs, block)[1], 0.0), np.int32
        )
        store(worker.labels, block, labels)
        store(codes, block, convert(labels, np.uint16))
    add_crowded(worker, codes, 0, worker.plan.n_classes, worker.pairs, sums)
    for label in range(worker.plan.n_classes):
        own, sums[2 * label], sums[2 * label + 1] = sums[2 * label], 0.0, 0.0
        worker.class_numbers[label], worker.value_column[width], worker.totals[width] = width, label, own
        width, weight = width + (own > 0), weight + own
    worker.width, worker.weight = width, weight


@inline
def _count_classes(worker: Worker) -> None:
    """List the classes present with their weights, in order of appearance, and number each row's."""
    n, n_outputs, n_classes, pairs = worker.n, worker.plan.n_outputs, worker.plan.n_classes, worker.pairs
    weights, present, labels, numbers = worker.class_weights, worker.value_column, worker.labels, worker.class_numbers
    width = 0
    for output in range(n_outputs):
        for i in range(n):
            label = labels[i * n_outputs + output] = output * n_classes + int(target(worker, i, output))
            present[width] = label
            width += weights[label] == 0
            weights[label] += pairs[2 * i]
    weight = 0.0
    for number in range(width):
        label = present[number]
        numbers[label], worker.totals[number], weights[label] = number, weights[label], 0.0
        weight += worker.totals[number] if label < n_classes else 0.0
    worker.width, worker.weight = width, weight


@kernel
def _note_class_loss(worker: Worker) -> None:
    for number in range(worker.width):
        share = worker.value_amount[number]
        worker.loss += worker.totals[number] * (1.0 - share if worker.plan.criterion == GINI else -np.log(share))


@routine
def summarise_classes(worker: Worker, may_split: int) -> None:
    plan = worker.plan
    if plan.n_outputs == 1 and is_crowded(worker.n, plan.n_classes):
        _count_crowded_classes(worker)
    else:
        _count_classes(worker)
    worker.n_entries, worker.pure = worker.width, worker.width == plan.n_outputs
    for number in range(worker.width):
        worker.value_amount[number] = 1.0 if worker.pure else worker.totals[number] / worker.weight
    if worker.pure or not may_split:
        return
    if worker.width == 2 and plan.scan_residuals:
        first, second = worker.value_column[0], worker.value_column[1]
        share, distance = worker.value_amount[1], float(second - first)
        write_residuals(worker, float(first), share * distance, 1.0 / distance)
        worker.most_above, worker.most_below, worker.gain_scale = worker.value_amount[0], -share, 2.0
        return
    labels, numbers = worker.labels, worker.class_numbers
    for i in range(worker.n * plan.n_outputs):
        labels[i] = numbers[labels[i]]
    worker.has_residuals, worker.gain_scale = False, 1.0 / plan.n_outputs
    magnitude = worker.weight * plan.n_outputs
    if plan.criterion != GINI:
        magnitude *= 1.0 + abs(np.log(worker.weight))
        worker.gain_scale /= np.log(2.0)
    worker.tolerance, worker.loss = rounding_error(worker, magnitude), 0.0
    if plan.discounts_subsets:
        _note_class_loss(worker)


@kernel
def _summarise_output(worker: Worker, output: int) -> float:
    """Set the output's mean and total, and return its weighted loss."""
    origin, offset, loss, pairs = target(worker, 0, output), 0.0, 0.0, worker.pairs
    poisson = worker.plan.criterion == POISSON
    origin_weight = 0.0 if poisson else 1.0  # Poisson's targets cannot cancel, and its mean must not round to zero
    for i in range(worker.n):
        offset += pairs[2 * i] * (target(worker, i, output) - origin * origin_weight)
        worker.pure &= target(worker, i, output) == origin
    mean = origin * origin_weight + offset / worker.weight
    summed = 0.0
    for i in range(worker.n):
        y = target(worker, i, output)
        summed += pairs[2 * i] * (y if poisson else y - mean)
        if not poisson:
            loss += pairs[2 * i] * (y - mean) ** 2
        elif y > 0:
            loss += pairs[2 * i] * y * np.log(y / mean)
    worker.value_amount[output], worker.totals[output] = mean, summed
    return max(loss, 0.0)


@routine
def summarise_outputs(worker: Worker, may_split: int) -> None:
    n_outputs = worker.plan.n_outputs
    worker.weight, worker.pure, worker.has_residuals = 0.0, True, False
    for i in range(worker.n):
        worker.weight += worker.pairs[2 * i]
    loss = magnitude = 0.0
    for output in range(n_outputs):
        loss += _summarise_output(worker, output)
        if worker.plan.criterion == POISSON and worker.totals[output] > 0:
            summed = worker.totals[output]
            magnitude += summed * (1.0 + abs(np.log(summed)) + abs(np.log(worker.weight)))
    worker.width = worker.n_entries = n_outputs
    worker.impurity, worker.gain_scale = loss / (worker.weight * n_outputs), 1.0 / n_outputs
    worker.loss, worker.tolerance = loss, rounding_error(worker, loss + magnitude)
    if worker.pure:
        worker.impurity = 0.0
        for output in range(n_outputs):
            worker.value_amount[output] = target(worker, 0, output)
