"""Prints reference/combinations.md from the product's table of rules."""

from collections import Counter

from pqtestbed.model.rules import RULES

INTRODUCTION = """# What goes with what

A cell that has one of these combinations is `unsupported`. `--dry-run` names it, and the run measures the
others. If no cell is left, the experiment is refused. The matrix gives the numbers of the commonest rules,
and the list below it has them all. `make generated` writes this page from `model/rules.py`.
"""
USES = """## Uses

A cell that can't be pooled is estimated directly, and one without headroom gets no figure. A `metric` makes
the cell unsupported. The other uses refuse the whole experiment.
"""


def matrix(rules, numbers):
    shared = Counter(rule.beside.label for rule in rules if rule.beside)
    columns = [label for label, count in shared.items() if count > 1]
    found = {
        (r.feature.label, r.beside.label): numbers[r] for r in rules if r.beside and r.beside.label in columns
    }
    rows = [["", *columns], ["---"] * (1 + len(columns))]
    for label in dict.fromkeys(label for label, _ in found):
        rows.append([label, *(str(found.get((label, column), "")) for column in columns)])
    rows += [[], ["", "This", "Beside", "Why not"], ["---"] * 4]
    rows += [[str(numbers[r]), r.feature.label, r.beside.label if r.beside else "", r.reason] for r in rules]
    return "".join(f"| {' | '.join(row)} |\n" if row else "\n" for row in rows)


def page():
    of_cells = [rule for rule in RULES if not rule.beside or rule.beside.test]
    of_uses = [rule for rule in RULES if rule not in of_cells]
    numbers = {rule: number for number, rule in enumerate([*of_cells, *of_uses], 1)}
    return "\n".join([INTRODUCTION, matrix(of_cells, numbers), USES, matrix(of_uses, numbers)])


if __name__ == "__main__":
    print(page(), end="")
