"""Finds repeated subqueries in SQL, with one `register` call for all of sqlglot's classes."""

import sqlglot
import structhash as sh
from sqlglot import exp

# What is left to compare is `args`, the operands, and `_type`, the inferred type.
sh.register(
    exp.Expression,
    ignore=(
        "parent",  # This and the next two say where the node hangs in its tree.
        "arg_key",
        "index",
        "comments",
        "_meta",  # Source positions.
        "_hash",  # A cache.
    ),
)

QUERY = """
SELECT
  (SELECT MAX(total) FROM orders WHERE status = 'paid') AS best,
  (SELECT JSON_EXTRACT(steps, '$[-1]') FROM trips) AS last_step,
  (SELECT JSON_EXTRACT(steps, '$[-2]') FROM trips) AS step_before
FROM customers
WHERE spent > (select max(total) /* again */ from orders where status='paid') / 2
  AND owed < (SELECT MAX(total) FROM orders WHERE status = 'open')
"""


def main() -> None:
    query = sqlglot.parse_one(QUERY)
    subqueries = [subquery.this for subquery in query.find_all(exp.Subquery, bfs=False)]

    groups: sh.DedupMap[exp.Expression, list[exp.Expression]] = sh.DedupMap()
    for subquery in subqueries:
        groups.setdefault(subquery, []).append(subquery)
    print(f"{len(subqueries)} subqueries, {len(groups)} distinct")
    for copies in groups.values():
        print(f"  {len(copies)} x {copies[0].sql()}")

    # sqlglot's == compares hashes, and in CPython hash(-1) == hash(-2).
    last, before = (subquery for subquery in subqueries if subquery.find(exp.JSONExtract))
    print("\nAre the subqueries on $[-1] and $[-2] equal?")
    print(f"  sqlglot's ==: {last == before}")
    print(f"  structhash: {sh.structural_equal(last, before)}")
    for line in str(sh.first_mismatch(last, before)).splitlines():
        print(f"    {line}")


if __name__ == "__main__":
    main()
