"""A script's change to a total counts as its share only if the script does nothing but add to it."""

import random

import pytest

from batonflow.engine.bpmn.script_sums import script_sums

READ = 'total = int(os.environ["total"])\n'
SUMS = [
    "total=$((total + x))",
    "total=$((x + total))",
    "total=$((${total} - 2 * x))",
    "total=$(( ${total:-0} + x )); next=$((total + 1))",
    'total=$(echo "$total + $x * 1.1" | bc)',
    'echo "total=$((total + x)) mean=$((total / n))" >> /tmp/total',
    "printf 'total=%s\\n' $((total + x))",
    "set /a total=%total%+%x%",
    "$total = [int]$env:total + 2 * $x",
    "my $total = $ENV{total} + $x;",
    "const total = Number(process.env.total) + x",
    'execution.setVariable("total", execution.getVariable("total") + x * 2)',
    "total = total + x.toBigDecimal()",
    READ + "total += price * count",
    READ + "total -= fee",
    READ + "total, n = total + x, n * 2",
    READ + 'total += x\nout.write("total=%d\\nn=%d\\n" % (total, n))',
    READ + 'total += x\nout.write("total={}".format(total))',
    'total = json.load(open(os.environ["BATONFLOW_INPUT"]))["total"] + x',
    'total = int(os.environ.get("total", "0")) + x\nprint("total=" + str(total), file=out)',
    READ + "total = round(total + x, 2)  # not total * 2",
    READ + "total = total + x if x > 0 else total",
    READ + "total += x\nmean = total / n\nprint(total / 100)",
    READ + 'out.write("total=%d\\n" % (total + x))',
    READ + 'out.write("total={}\\n".format(total + x))',
    READ + 'out.write(f"total={total + x:.2f}\\nhalf={total / 2}\\n")',
    READ + 'json.dump({"total": total + x, "half": total / 2}, out)',
    'total = (decimal.Decimal(os.environ["total"]) + x).quantize(Decimal("0.01"))',
]
OTHERS = [
    "total=$((2 * total + x))",
    "total=$((x + total * 2))",
    "total=$((x - total + 1))",
    "total=$(( (total + x) % 7 ))",
    "total=$((total + x)); total=$((total * 2))",
    'total=$(echo "2 * $total + $x" | bc)',
    "set /a total=2*%total%+%x%",
    "const total = 2 * Number(process.env.total) + x",
    'execution.setVariable("total", (execution.getVariable("total") + x) / 2)',
    "total = (total + x).multiply(2)",
    'total = 2 * int(os.environ["total"]) + x',
    READ + "total = 2*total + x",
    READ + "total = total + total * rate",
    READ + "total = total + total",
    READ + "total, n = 2 * total + x, n + 1",
    READ + "total += total * rate",
    READ + "total += x\ntotal *= 2",
    READ + "interest = total * rate\ntotal += interest",
    READ + "gross = total + x\nfee = gross / 100\ntotal = gross - fee\nprint(total + 1)",
    READ + "total = max(total + x, 0)",
    READ + "total = capped(total + x)",
    READ + "total = (\n    total + x\n) * 2",
    READ + 'out.write(f"total={2 * total + x}\\n")',
    READ + 'json.dump({"total": (total + x) // 2}, out)',
    READ + 'out.write("total=%d\\nn=%d\\n" % (2 * total + x, n))',
    READ + 'out.write("total={}\\n".format(2 * total + x))',
    READ + "print(total + 1)\ntotal = x",
    "total = 0\ntotal += x",
    "total = len(rows)\ntotal += x",
]


@pytest.mark.parametrize("source", SUMS)
def test_a_sum_is_recognised(source):
    assert "total" in script_sums(source)


@pytest.mark.parametrize("source", OTHERS)
def test_any_other_formula_is_no_sum(source):
    assert "total" not in script_sums(source)


def formula(chance, names, depth):
    if depth == 0 or chance.random() < 0.25:
        return chance.choice(names)
    left, right = formula(chance, names, depth - 1), formula(chance, names, depth - 1)
    forms = ["{} + {}"] * 4 + ["{} - {}", "{} * {}", "({} + {})", "({} - {})", "int({} + {})", "max({}, {})"]
    return chance.choice(forms).format(left, right)


def test_what_counts_as_a_sum_makes_the_same_difference_to_any_total():
    chance, recognised = random.Random(24), 0
    for _ in range(3000):
        first = f"step = {formula(chance, ['total', 'x', 'x', 'y'], 2)}"
        operator = chance.choice(["=", "=", "+=", "-=", "*="])
        source = f"{first}\ntotal {operator} {formula(chance, ['total', 'step', 'x', 'y'], 2)}"
        if "total" in script_sums(source):
            recognised += 1
            differences = set()
            for total in (-1000, 0, 1000):
                names = {"total": total, "x": 3, "y": 7}
                exec(source, names)
                differences.add(names["total"] - total)
            assert len(differences) == 1, source
    assert recognised > 100
