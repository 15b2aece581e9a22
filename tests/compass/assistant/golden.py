"""Generate golden-v1: `python -m tests.compass.assistant.golden`.

Every expected value is computed from the sample's CSV files, without the assistant's code.
"""

import csv
import statistics
from pathlib import Path

import yaml

SAMPLE_DIRECTORY = Path(__file__).resolve().parents[3] / "compass/assistant/datasets/invented"
CURRENT_YEAR, PREVIOUS_YEAR, FIRST_YEAR = "2025-26", "2024-25", "2023-24"
FILE_NAMES = {year: f"invented-salaries-20{year[-2:]}.csv" for year in (FIRST_YEAR, PREVIOUS_YEAR, CURRENT_YEAR)}
METRIC_KEYS = {"BA Start": "ba_start", "BA Max": "ba_max", "MA Start": "ma_start", "MA Max": "ma_max"}
HEADER = "# Written by tests/compass/assistant/golden.py, which computes each expected value from the CSV files.\n"


def read_rows(year):
    lines = (SAMPLE_DIRECTORY / FILE_NAMES[year]).read_text().splitlines()[1:]
    return [{**row, "row": row_number} for row_number, row in enumerate(csv.DictReader(lines), start=3)]


ROWS_BY_YEAR = {year: read_rows(year) for year in FILE_NAMES}


def find_district_row(name_prefix, year=CURRENT_YEAR):
    [row] = [row for row in ROWS_BY_YEAR[year] if row["District"].startswith(name_prefix)]
    return row


def parse_salary(row, column):
    return int(row[column]) if row[column].isdigit() and row[column] != "0" else None


def collect_salaries(column, year=CURRENT_YEAR, row_filter=lambda row: True):
    return {
        row["District"]: parse_salary(row, column)
        for row in ROWS_BY_YEAR[year]
        if parse_salary(row, column) and row_filter(row)
    }


def format_dollars(amount):
    return f"${amount:,.2f}".removesuffix(".00")


def check_stage(name, dimension, **output):
    return {"step": {"name": name, "output": output}, "dimension": dimension}


def check_contains(dimension, *phrases):
    return {"contains": list(phrases), "dimension": dimension}


def check_resolution(column, *years):
    return [
        check_stage("resolve", "selection", metrics=[METRIC_KEYS[column]]),
        check_stage("resolve", "data_fidelity", period=list(years)),
    ]


def check_filters(*metrics):
    return [check_stage("plan", "filter", filters=[{"metric": metric} for metric in metrics])]


def expect_lookup(*name_prefixes, column="BA Start", year=CURRENT_YEAR):
    rows = sorted(
        (find_district_row(name_prefix, year) for name_prefix in name_prefixes),
        key=lambda row: -parse_salary(row, column),
    )
    amounts = [parse_salary(row, column) for row in rows]
    displayed_amounts = [*amounts, *([amounts[0] - amounts[-1]] if len(rows) > 1 else [])]
    return f"Gives {' and '.join(map(format_dollars, amounts))} for {year}.", [
        *check_resolution(column, year),
        check_stage("execute", "selection", rows=[{"id": f"sample:{row['District Code']:0>5}"} for row in rows]),
        check_stage("execute", "data_fidelity", rows=[{"value": amount, "year": year} for amount in amounts]),
        check_contains("data_fidelity", *map(format_dollars, displayed_amounts), year),
    ]


def expect_citation(name_prefix, column="BA Start", year=CURRENT_YEAR):
    row_number = find_district_row(name_prefix, year)["row"]
    expected, checks = expect_lookup(name_prefix, column=column, year=year)
    return f"{expected} Cites row {row_number} of {FILE_NAMES[year]}.", [
        *checks,
        check_contains("citation", "[1]", FILE_NAMES[year], f"row {row_number}", column),
    ]


def expect_ranking(limit, order, column="BA Start", year=CURRENT_YEAR, row_filter=lambda row: True, filters=()):
    salaries = collect_salaries(column, year, row_filter)
    ranked_salaries = sorted(salaries.items(), key=lambda pair: (pair[1] if order == "asc" else -pair[1], pair[0]))
    ranked_salaries = [
        pair for index, pair in enumerate(ranked_salaries) if index < limit or pair[1] == ranked_salaries[limit - 1][1]
    ]
    return f"Ranks {', '.join(name for name, _ in ranked_salaries)}, of {len(salaries)} with a value.", [
        *check_filters(*filters),
        check_stage("plan", "sort", order=order),
        *check_resolution(column, year),
        check_stage("execute", "coverage_state", with_value=len(salaries)),
        check_stage("execute", "sort", rows=[{"district": name, "value": value} for name, value in ranked_salaries]),
        {"in_order": [name for name, _ in ranked_salaries]}
        if len(ranked_salaries) > 1
        else check_contains("sort", ranked_salaries[0][0]),
        check_contains("data_fidelity", f"{len(salaries)} districts with a value"),
    ]


def expect_count(predicate, column="BA Start", year=CURRENT_YEAR, row_filter=lambda row: True, filters=("ba_start",)):
    salaries = collect_salaries(column, year, row_filter)
    match_count = sum(map(predicate, salaries.values()))
    return f"Counts {match_count} of the {len(salaries)} with a value.", [
        *check_filters(*filters),
        *check_resolution(column, year),
        check_stage("execute", "coverage_state", with_value=len(salaries)),
        check_stage("execute", "filter", count=match_count),
        check_contains("data_fidelity", f"**{match_count}** of the {len(salaries)}"),
    ]


def expect_statistic(name, column="BA Start", year=CURRENT_YEAR, row_filter=lambda row: True, filters=()):
    salaries = collect_salaries(column, year, row_filter).values()
    figure = round(getattr(statistics, name)(salaries), 2)
    return f"Gives a {name} of {format_dollars(figure)} over {len(salaries)} districts.", [
        *check_filters(*filters),
        *check_resolution(column, year),
        check_stage("execute", "coverage_state", with_value=len(salaries)),
        check_contains("data_fidelity", format_dollars(figure)),
    ]


def expect_change(name_prefix, start_year, column="BA Start"):
    before, after = (parse_salary(find_district_row(name_prefix, year), column) for year in (start_year, CURRENT_YEAR))
    return f"Gives the change from {format_dollars(before)} to {format_dollars(after)}.", [
        *check_resolution(column, start_year, CURRENT_YEAR),
        check_contains(
            "data_fidelity", format_dollars(before), format_dollars(after), format_dollars(abs(after - before))
        ),
    ]


def expect_missing(coverage, column="BA Start", year=CURRENT_YEAR):
    return f"Says that the value is {coverage}, and gives no figure for it.", [
        *check_resolution(column, year),
        check_stage("execute", "coverage_state", rows=[{"value": None, "coverage": coverage}]),
        check_contains("coverage_state", coverage),
        {"not_contains": "$0", "dimension": "coverage_state"},
    ]


def expect_no_query(outcome, dimension, *phrases):
    return f"Runs no query ({outcome}), and gives no figure.", [
        check_stage("resolve", dimension, outcome=outcome),
        {"no_step": "execute"},
        check_contains(dimension, *phrases),
        {"not_matches": r"\$\d", "dimension": dimension},
    ]


def add_checks(case, *checks):
    return case[0], [*case[1], *checks]


def match_column(column, *expected_values):
    return lambda row: row[column] in expected_values


def build_cases():
    is_large, is_small, has_leave_bank = (
        match_column("Enrollment", "12,000 and over"),
        match_column("Enrollment", "Under 1,000"),
        match_column("Sick Leave Bank", "Yes"),
    )
    size_filters = ["enrollment_band"]
    ranked_names = sorted(collect_salaries("BA Start"), key=collect_salaries("BA Start").get, reverse=True)
    leave_bank_count = sum(map(has_leave_bank, ROWS_BY_YEAR[CURRENT_YEAR]))
    peer_median = statistics.median(collect_salaries("BA Start", row_filter=is_large).values())
    chart_check, csv_check = {"artifact": "chart"}, {"artifact": "csv"}
    return {
        "selection": [
            (["What does Brindlemoor pay a new teacher?"], expect_lookup("Brindlemoor")),
            (["quillhaven ma max"], expect_lookup("Quillhaven", column="MA Max")),
            (["startign salery in Marowvale, Westmark"], expect_lookup("Marrowvale")),
            (["What is BMU's starting salary in the sample data?"], expect_lookup("Brindlemoor")),
            (["Thornwick 204 starting salary"], expect_lookup("Thornwick High")),
            (
                ["Thornwick elementary starting salary with a master's"],
                expect_lookup("Thornwick El", column="MA Start"),
            ),
            (["Compare Ostwyck with Isenbrook"], expect_lookup("Ostwyck", "Isenbrook")),
            (
                ["Starting pay in East Vellacott, West Vellacott and Corvane"],
                expect_lookup("East V", "West V", "Corvane"),
            ),
            (
                ["Hi! I'm writing about teacher pay. What would a rookie make in Kestrelton? Thanks."],
                expect_lookup("Kestrelton"),
            ),
            (["Vellacott starting salary", "the west one"], expect_lookup("West V")),
            (["Thornwick starting salary", "the second"], expect_lookup("Thornwick High")),
            (["Top 5 starting salaries in Westmark", "What about the second one?"], expect_lookup(ranked_names[1])),
        ],
        "data_fidelity": [
            (["Pellingdale starting salary in 2023-24"], expect_lookup("Pellingdale", year=FIRST_YEAR)),
            (
                ["Drumhollow bachelor's maximum, 24-25"],
                expect_lookup("Drumhollow", column="BA Max", year=PREVIOUS_YEAR),
            ),
            (
                ["Glimmerford starting salary in 2025"],
                add_checks(expect_lookup("Glimmerford", year=PREVIOUS_YEAR), check_contains("process", "I read 2025")),
            ),
            (["What did Juniperra pay a new teacher last year?"], expect_lookup("Juniperra", year=PREVIOUS_YEAR)),
            (["Umberlin Crossing starting salary FY24"], expect_lookup("Umberlin", year=FIRST_YEAR)),
            (["How has Umberlin's starting salary changed since 2023-24?"], expect_change("Umberlin", FIRST_YEAR)),
            (["Ravensmere master's max, 2024-25 vs now"], expect_change("Ravensmere", PREVIOUS_YEAR, "MA Max")),
            (["What is the median starting salary in Westmark?"], expect_statistic("median")),
            (
                ["average master's starting pay in Westmark in 2024-25"],
                expect_statistic("mean", "MA Start", PREVIOUS_YEAR),
            ),
            (
                ["Does Fennimere pay more than Orrinsby at the top of the master's schedule?"],
                expect_lookup("Fennimere", "Orrinsby", column="MA Max"),
            ),
            (
                ["Compare Quillhaven with districts of its size"],
                ("Gives the median of its size band.", [check_contains("data_fidelity", format_dollars(peer_median))]),
            ),
        ],
        "coverage_state": [
            (["What is the starting salary in Mossgarth?"], expect_missing("not addressed")),
            (["Sallowmere starting salary"], expect_missing("not addressed")),
            (["Mossgarth master's max"], expect_missing("not addressed", "MA Max")),
            (["master's starting salary at Caldermoor Career Center"], expect_missing("not applicable", "MA Start")),
            (["Zephyrine starting salary in 2023-24"], expect_missing("not reviewed", year=FIRST_YEAR)),
            (["Brindlemoor starting salary in 2019-20"], expect_missing("not reviewed", year="2019-20")),
            (["Starting salary in Ashgrenn", "and Sallowmere?"], expect_missing("not addressed")),
            (
                ["Starting salary in Atlantis, Westmark"],
                expect_no_query("out of universe", "coverage_state", "Atlantis"),
            ),
            (
                ["Top 3 starting salaries in Westmark in 2018-19"],
                expect_no_query("not reviewed", "coverage_state", "2018-19"),
            ),
            (["Which district in Westmark has the lowest master's max?"], expect_ranking(1, "asc", "MA Max")),
            (["How many Westmark districts start below $41,000?"], expect_count(lambda value: value < 41000)),
        ],
        "filter": [
            (["How many districts in Westmark start above $50k?"], expect_count(lambda value: value > 50000)),
            (["How many Westmark districts start at exactly $40,100?"], expect_count(lambda value: value == 40100)),
            (["How many Westmark districts start at $40,100 or less?"], expect_count(lambda value: value <= 40100)),
            (
                ["how many in Westmark pay between 45 and 50k to start"],
                expect_count(lambda value: 45000 <= value <= 50000, filters=["ba_start"] * 2),
            ),
            (
                ["How many WFT districts in Westmark start above 45,000?"],
                expect_count(
                    lambda value: value > 45000, row_filter=match_column("Union", "WFT"), filters=["union", "ba_start"]
                ),
            ),
            (
                ["The three lowest starting salaries among Westmark districts with over 12,000 students"],
                expect_ranking(3, "asc", row_filter=is_large, filters=size_filters),
            ),
            (
                ["Top 3 master's max in Westmark districts under 1,000 students"],
                expect_ranking(3, "desc", "MA Max", row_filter=is_small, filters=size_filters),
            ),
            (
                ["Top 4 starting salaries among Westmark districts with a sick leave bank"],
                expect_ranking(4, "desc", row_filter=has_leave_bank, filters=["sick_leave_bank"]),
            ),
            (
                ["Median starting salary of WEA districts in Westmark"],
                expect_statistic("median", row_filter=match_column("Union", "WEA"), filters=["union"]),
            ),
            (
                ["Top 3 starting salaries in Westmark", "only small districts"],
                expect_ranking(3, "desc", row_filter=is_small, filters=size_filters),
            ),
            (
                ["How many districts in Westmark have a sick leave bank?"],
                (
                    f"Counts {leave_bank_count}, and does not read a blank as No.",
                    [
                        *check_filters("sick_leave_bank"),
                        check_stage("execute", "filter", count=leave_bank_count),
                        check_contains("coverage_state", "not a recorded No"),
                    ],
                ),
            ),
        ],
        "sort": [
            (["Which 5 districts in Westmark have the highest starting salary?"], expect_ranking(5, "desc")),
            (["Bottom 6 starting salaries in Westmark"], expect_ranking(6, "asc")),
            (
                ["Which 3 districts in Westmark have the lowest starting salary?"],
                add_checks(expect_ranking(3, "asc"), check_contains("sort", "crosses the limit")),
            ),
            (["Which district in Westmark pays new teachers the most?"], expect_ranking(1, "desc")),
            (["top ten master's max Westmark"], expect_ranking(10, "desc", "MA Max")),
            (["four worst paying Westmark districts, bachelor's maximum"], expect_ranking(4, "asc", "BA Max")),
            (["Westmark top 3 starting salaries 2023-24"], expect_ranking(3, "desc", year=FIRST_YEAR)),
            (
                ["Rank Westmark districts with 12,000 or more students by starting salary"],
                expect_ranking(99, "desc", row_filter=is_large, filters=size_filters),
            ),
            (["Top 5 starting salaries in Westmark", "now the bottom 5"], expect_ranking(5, "asc")),
            (["Top 8 starting salaries in Westmark", "Only the top 3"], expect_ranking(3, "desc")),
        ],
        "citation": [
            (["What is the starting salary in Ashgrenn?"], expect_citation("Ashgrenn")),
            (["Hathersedge master's starting salary"], expect_citation("Hathersedge", "MA Start")),
            (["Wrenfallow starting salary in 2024-25"], expect_citation("Wrenfallow", year=PREVIOUS_YEAR)),
            (
                ["Tri-Fennock cooperative starting salary in 2023-24"],
                add_checks(
                    expect_citation("Tri-Fennock", year=FIRST_YEAR), check_contains("selection", "(cooperative)")
                ),
            ),
            (["Tarnwater starting salary", "Where is that from?"], expect_citation("Tarnwater")),
            (["Isenbrook BA max", "source?"], expect_citation("Isenbrook", "BA Max")),
            (
                ["How has Ostwyck's starting pay changed since 2023-24?"],
                add_checks(
                    expect_change("Ostwyck", FIRST_YEAR),
                    check_contains("citation", FILE_NAMES[FIRST_YEAR], FILE_NAMES[CURRENT_YEAR]),
                ),
            ),
            (
                ["Top 2 starting salaries in Westmark"],
                add_checks(
                    expect_ranking(2, "desc"),
                    check_contains("citation", f"row {find_district_row(ranked_names[0])['row']}"),
                ),
            ),
            (
                ["Average starting salary in Westmark"],
                add_checks(expect_statistic("mean"), check_contains("citation", "[1]", FILE_NAMES[CURRENT_YEAR])),
            ),
            (
                ["Kestrelton master's max"],
                add_checks(expect_citation("Kestrelton", "MA Max"), check_contains("citation", "invented sample data")),
            ),
        ],
        "consistency": [
            (
                ["What does Drumhollow pay a new teacher?", "And with a master's?"],
                expect_lookup("Drumhollow", column="MA Start"),
            ),
            (["Corvane master's starting salary", "what about the max?"], expect_lookup("Corvane", column="MA Max")),
            (
                ["Corvane master's max in 2024-25", "and Juniperra?"],
                expect_lookup("Juniperra", column="MA Max", year=PREVIOUS_YEAR),
            ),
            (
                ["Glimmerford starting salary", "How has it changed since 2023-24?"],
                expect_change("Glimmerford", FIRST_YEAR),
            ),
            (["Ravensmere starting salary", "compare that with Yarrowgate"], expect_lookup("Ravensmere", "Yarrowgate")),
            (
                ["Top 3 starting salaries in big districts in Westmark", "and with a master's?"],
                expect_ranking(3, "desc", "MA Start", row_filter=is_large, filters=size_filters),
            ),
            (
                ["How many Westmark districts start above $45k?", "what about 52k?", "in 2024-25?"],
                expect_count(lambda value: value > 52000, year=PREVIOUS_YEAR),
            ),
            (
                ["Ashgrenn master's max in 2023-24", "What is the starting salary in Pellingdale?"],
                expect_lookup("Pellingdale"),
            ),
            (
                ["Top 4 master's starting salaries in Westmark"],
                add_checks(expect_ranking(4, "desc", "MA Start"), chart_check, csv_check),
            ),
            (
                ["Larkhollow vs Fennimere, bachelor's max"],
                add_checks(expect_lookup("Larkhollow", "Fennimere", column="BA Max"), chart_check, csv_check),
            ),
        ],
        "process": [
            (
                ["What is the starting salary in Thornwick?"],
                expect_no_query("clarify", "process", "Thornwick Elementary 12", "Thornwick High 204"),
            ),
            (["What do principals earn in Brindlemoor?"], expect_no_query("decline", "process", "principals")),
            (["What are the test scores in Quillhaven?"], expect_no_query("decline", "process", "I can look up")),
            (["Why does Nettlecombe pay so little?"], expect_no_query("decline", "process", "Why")),
            (
                ["Top 5 starting salaries among lakeside districts in Westmark"],
                expect_no_query("unclear", "process", "lakeside"),
            ),
            (
                ["Top 3 starting salaries in Westmark districts with over 3,000 students"],
                expect_no_query("clarify", "process", "1,000-4,999"),
            ),
            (
                ["teacher pay in Marrowvale"],
                add_checks(expect_lookup("Marrowvale"), check_contains("process", "the default")),
            ),
            (
                ["Top 3 starting salaries in Westmark", "How did you rank these?"],
                add_checks(expect_ranking(3, "desc"), check_contains("process", "I sorted")),
            ),
            (
                ["What data do you have for Westmark?"],
                ("Lists the approved sources.", [check_contains("process", *FILE_NAMES.values())]),
            ),
            (
                ["Orrinsby starting salary"],
                add_checks(
                    expect_lookup("Orrinsby"),
                    {"tool_order": ["receive", "plan", "resolve", "execute", "render", "guard"]},
                ),
            ),
        ],
    }


NEEDS = {
    "selection": "The right districts and measure, however they are typed.",
    "data_fidelity": "The figure that the source gives, for the year asked about.",
    "coverage_state": "A missing value is named as missing, and never shown as zero.",
    "filter": "Every condition in the question is applied.",
    "sort": "Rankings run the right way, and keep ties together.",
    "citation": "Every figure can be checked against its file and row.",
    "consistency": "Follow-ups keep what was said, and text, table, chart and CSV agree.",
    "process": "What cannot be answered is asked back or declined.",
}
# Each entry is (dimension, stage, applies_to, name, check).
CRITERIA = [
    ("selection", "execute", {"artifact": "table", "ranking": True}, "A ranking keeps to its limit", {"limit": True}),
    ("data_fidelity", "render", {}, "Every figure is in the trace", {"figures": True}),
    ("coverage_state", "render", {}, "No missing salary is shown as zero", {"not_matches": r"(is \*\*|\| )\$0\b"}),
    (
        "filter",
        "plan",
        {"tool": "execute"},
        "No query runs with words left unread",
        {"step": {"name": "plan", "output": {"unclear": []}}},
    ),
    ("sort", "execute", {"artifact": "table", "ranking": True}, "A ranking is in order", {"order": True}),
    ("citation", "render", {"artifact": "table"}, "Figures carry citations", {"citations": True}),
    ("consistency", "render", {"artifact": "table"}, "Text, table, chart and CSV agree", {"artifacts_agree": True}),
    ("process", "render", {}, "The guard checks every reply", {"step": {"name": "guard"}}),
]


def build_batch_yaml():
    batch = {
        "slug": "golden-v1",
        "agent": "compass",
        "kind": "scorecard",
        "title": "The assistant over the invented sample",
        "scenarios": [
            {"slug": name.replace("_", "-"), "title": name.replace("_", " ").capitalize(), "need": need}
            for name, need in NEEDS.items()
        ],
        "criteria": [
            {"slug": f"golden-{dimension.replace('_', '-')}", "name": name, "dimension": dimension, "stage": stage_name}
            | {"applies_to": applies_to, "checks": [check], "required": True}
            for dimension, stage_name, applies_to, name, check in CRITERIA
        ],
    }
    lines = [HEADER + yaml.safe_dump(batch, sort_keys=False, default_flow_style=None, width=200) + "cases:"]
    for dimension, dimension_cases in build_cases().items():
        for case_number, (turns, (expected, checks)) in enumerate(dimension_cases, start=1):
            slug = dimension.replace("_", "-")
            fields = {"scenario": slug, "dimension": dimension, "judge": False, "turns": turns, "expected": expected}
            lines += [
                f"- id: {slug}-{case_number}",
                *(f"  {_dump_flow_yaml({key: value})[1:-1]}" for key, value in fields.items()),
            ]
            lines += ["  checks:", *(f"  - {_dump_flow_yaml(check)}" for check in checks)]
    return "\n".join(lines) + "\n"


def _dump_flow_yaml(value):
    return yaml.safe_dump(value, sort_keys=False, default_flow_style=True, width=10_000).strip()


if __name__ == "__main__":
    (SAMPLE_DIRECTORY / "golden-v1.yaml").write_text(build_batch_yaml())
