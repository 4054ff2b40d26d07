"""Writes jitree/datasets/tickets.csv, a made-up table of support tickets as a help desk might export it."""

from pathlib import Path

import numpy as np
import pandas as pd

N_ROWS = 1200
ITEMS = ["kettle", "lamp", "chair", "printer", "heater", "toaster", "mirror", "speaker"]
OPENINGS = ["", "", "Hello, ", "Hi. ", "Good morning, ", "Quick question: "]
CLOSINGS = ["", "", " Thanks!", " Please advise.", " Kind regards.", " Can you help?"]
# Each kind of message, with the share of the tickets that it has, and its effect on the log-odds of a late answer.
MESSAGES = [
    (0.20, 4.0, ["my {} arrived broken.", "the {} is broken already.", "I found the {} broken in its box."]),
    (0.15, 1.5, ["I would like a refund for the {}.", "when is the refund for my {} due?", "refund the {}, please."]),
    (0.30, 0.0, ["where is my {}?", "the {} has not arrived yet.", "can the {} go to my new address?"]),
    (0.35, -1.0, ["how do I clean the {}?", "is the {} sold in blue?", "I need an invoice for the {}."]),
]


def message(rng: np.random.Generator, kind: int) -> str:
    text = str(rng.choice(OPENINGS) + rng.choice(MESSAGES[kind][2]).format(rng.choice(ITEMS)) + rng.choice(CLOSINGS))
    return text[0].upper() + text[1:]


def tickets(rng: np.random.Generator) -> pd.DataFrame:
    days = np.sort(rng.integers(0, 84, N_ROWS))
    minutes = rng.integers(8 * 60, 21 * 60, N_ROWS)
    opened = pd.Timestamp("2025-01-06") + pd.to_timedelta(days * 24 * 60 + minutes, "min")
    kinds = rng.choice(len(MESSAGES), N_ROWS, p=[share for share, _, _ in MESSAGES])
    is_premium = rng.random(N_ROWS) < 0.25
    is_out_of_hours = (opened.day_of_week >= 5) | (minutes >= 17.5 * 60)
    log_odds = np.array([effect for _, effect, _ in MESSAGES])[kinds] + 4 * is_out_of_hours - is_premium - 2.8
    amounts = [f"${amount:,.2f}" for amount in rng.lognormal(4.5, 1.2, N_ROWS)]
    columns = {
        "ticket": [f"T-{10_000 + row}" for row in range(N_ROWS)],
        "opened": opened.strftime("%d/%m/%Y %H:%M"),
        "plan": np.where(is_premium, "Premium", rng.choice(["Basic", "basic "], N_ROWS, p=[0.9, 0.1])),
        "amount": np.where(rng.random(N_ROWS) < 0.03, "?", amounts),
        "message": [message(rng, kind) for kind in kinds],
        "answered": np.where(rng.logistic(size=N_ROWS) < log_odds, "late", "on time"),
    }
    return pd.DataFrame(columns)


if __name__ == "__main__":
    path = Path(__file__).resolve().parents[1] / "jitree" / "datasets" / "tickets.csv"
    tickets(np.random.default_rng(0)).to_csv(path, index=False, lineterminator="\n")
