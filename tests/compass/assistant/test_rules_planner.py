"""Test the rules planner on informal questions about the invented sample. Turns are separated by " | "."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compass.assistant.plan import Plan
from compass.assistant.planners.rules.lexing.lexicon import get_lexicon
from compass.assistant.planners.rules.planner import FollowUpContext, plan_question
from compass.assistant.suggestions import build_suggested_questions
from tests.compass.assistant.golden import collect_salaries


def summarize_filter(filter_):
    operand = "/".join(filter_.values) or filter_.than or f"{filter_.number or 0:g}"
    return f"{filter_.metric} {filter_.op} {operand}{'%' * (filter_.change == 'percent')}"


def summarize_plan(answer):
    """Return a one-line summary of the plan, with its resolved districts and years."""
    plan, resolved = Plan(**answer.plan), answer.resolved
    filters = [summarize_filter(filter_) for filter_ in plan.filters]
    extras = [plan.order == "asc" and "asc", plan.limit, *plan.statistics, plan.group_by, plan.peers, plan.change]
    names = [name.split()[0] for name in resolved["named"]] + [f"-{name.split()[0]}" for name in resolved["without"]]
    years = [] if resolved["period"] == ["2025-26"] else resolved["period"]
    return " ".join(str(part) for part in [plan.kind, *plan.metrics, *names, *years, *filters, *extras] if part)


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        ("whats the strating salry in quilhaven w/ a masers", "lookup ma_start Quillhaven"),
        ("My niece got an offer from Ostwyck. What do they pay starting teachers?", "lookup ba_start Ostwyck"),
        ("I teach in Corvane and have a master's. What's the most I could make?", "lookup ma_max Corvane"),
        ("d204 BA max FY24", "lookup ba_max Thornwick 2023-24"),
        ("Thornwick 12 and 204 starting pay", "comparison ba_start Thornwick Thornwick"),
        ("BA and MA starting salary in Isenbrook", "lookup ba_start ma_start Isenbrook"),
        ("Isenbrook max with a master's, not a bachelor's", "lookup ma_max Isenbrook"),
        ("salary range for a BA in Isenbrook", "lookup ba_start ba_max Isenbrook"),
        ("how many personal days does Isenbrook give", "lookup personal_days Isenbrook"),
        ("where does Ostwyck rank for starting pay", "standing ba_start Ostwyck"),
        ("which districts pay more than Pellingdale", "list ba_start ba_start gt Pellingdale"),
        ("how many start above the median", "count ba_start ba_start gt median"),
        ("how many pay less than forty five thousand", "count ba_start ba_start lt 45000"),
        ("# of districts starting over 45k and under 50k", "count ba_start ba_start gt 45000 ba_start lt 50000"),
        ("how many start in the 44.25k-46k range", "count ba_start ba_start gte 44250 ba_start lte 46000"),
        ("how many districts top out at six figures", "count ma_max ma_max gte 100000"),
        ("how many districts don't have a sick leave bank", "count sick_leave_bank sick_leave_bank is No"),
        ("how many districts reported no starting salary", "count ba_start ba_start missing 0"),
        ("how many raised starting pay by over 8% since 2023-24", "count ba_start 2023-24 2025-26 ba_start gt 8%"),
        (
            "of those starting above 50k, which 3 have the highest top-of-schedule pay",
            "ranking ma_max ba_start gt 50000 3",
        ),
        ("top 3 large WEA districts by pay", "ranking ba_start enrollment_band is 12,000 and over union is WEA 3"),
        ("top 3 starting salaries excluding Marrowvale", "ranking ba_start -Marrowvale 3"),
        ("second lowest starting salary", "ranking ba_start asc 2"),
        ("fastest growing starting salaries", "ranking ba_start 2023-24 2025-26 percent"),
        ("WEA vs WFT median starting pay", "aggregate ba_start union is WEA/WFT median union"),
        ("average starting salary by size", "aggregate ba_start mean enrollment_band"),
        ("how has the median starting pay changed since last year", "aggregate ba_start 2024-25 2025-26 median"),
        ("Ostwyck pay in 2024-25 | and the year before", "lookup ba_start Ostwyck 2023-24"),
        ("Ostwyck pay | is that up from 2023-24?", "change ba_start Ostwyck 2023-24 2025-26"),
        ("Ostwyck pay | thanks! | no, I meant Corvane", "lookup ba_start Corvane"),
        ("Ostwyck vs Corvane | which has the higher masters max?", "comparison ma_max Ostwyck Corvane"),
        ("Ostwyck vs Corvane | swap Corvane for Isenbrook", "comparison ba_start Ostwyck Isenbrook"),
        ("top 3 pay | what about the second one | and the third?", "lookup ba_start Pellingdale"),
        ("top 2 pay | how many of them are WEA", "count union Marrowvale Brindlemoor union is WEA"),
        ("how many start above 50k | and above 55? | list them", "list ba_start ba_start gt 55000"),
        ("Thornwick pay | not the high school", "lookup ba_start Thornwick"),
        ("Vellacott pay | both", "lookup ba_start East West"),
        ("top 3 lakeside districts by pay | yes", "ranking ba_start 3"),
        ("If I never get a master's, what's the most I can earn in Corvane?", "lookup ba_max Corvane"),
        ("I don't have a master's. What would I start at in Corvane?", "lookup ba_start Corvane"),
        ("What's the master's bump in Corvane?", "lookup ma_start ba_start Corvane"),
        ("District 204 in Thornwick, starting pay", "lookup ba_start Thornwick"),
        ("how many districts topped $50,000 to start", "count ba_start ba_start gt 50000"),
        ("how many start at no more than 45000", "count ba_start ba_start lte 45000"),
        ("how many districts the size of Ostwyck start above 45k", "count ba_start Ostwyck ba_start gt 45000 size"),
        ("top 2 starting salaries in Ostwyck's enrollment band", "ranking ba_start Ostwyck 2 size"),
        ("which districts pay at least $90,000 at the top of the schedule", "list ma_max ma_max gte 90000"),
        ("mean master's max in districts that start above 50k", "aggregate ma_max ba_start gt 50000 mean"),
        ("how did the median salary move from 2023-24 to 2025-26", "aggregate ba_start 2023-24 2025-26 median"),
        ("Ostwyck pay | is that up from 2024-25?", "change ba_start Ostwyck 2024-25 2025-26"),
        ("Ostwyck pay | what's their highest salary", "lookup ma_max Ostwyck"),
        ("Ostwyck BA pay | and the top of the schedule?", "lookup ba_max Ostwyck"),
        ("Ostwyck pay | and Corvane | compare them", "comparison ba_start Ostwyck Corvane"),
        ("Ostwyck pay | how does that compare to districts its size", "standing ba_start Ostwyck size"),
        ("Ostwyck vs Corvane | now for 2024-25", "comparison ba_start Ostwyck Corvane 2024-25"),
        ("Ostwyck pay | and statewide?", "aggregate ba_start"),
        ("Ostwyck top pay before getting a master's", "lookup ba_max Ostwyck"),
        ("median pay | is Ostwyck above it?", "standing ba_start Ostwyck"),
        ("Ostwyck sick leave bank | how many districts do?", "count sick_leave_bank sick_leave_bank is Yes"),
        ("top 10 pay | cut it to the first four", "ranking ba_start 4"),
        ("top 5 pay | drop the WEA districts", "ranking ba_start union is_not WEA 5"),
        ("top 5 pay | just districts with under 1,000 students", "ranking ba_start enrollment_band lt 1000 5"),
        ("top 5 pay | compare the first two on master's max", "comparison ma_max Marrowvale Brindlemoor"),
        ("Ostwyck's top salary compared to similarly sized districts", "standing ma_max Ostwyck size"),
        ("Ostwyck pay | how much more does Corvane pay", "comparison ba_start Ostwyck Corvane"),
        ("Ostwyck pay | where does that put them statewide", "standing ba_start Ostwyck"),
        ("where can a BA teacher earn the most", "ranking ba_max 1"),
        ("how many have fewer than a thousand students", "count enrollment_band enrollment_band lt 1000"),
        ("Ostwyck pay | top salary?", "lookup ma_max Ostwyck"),
        ("top 5 pay | flip it, lowest 3", "ranking ba_start asc 3"),
        ("bottom 5 pay | other way, top 3", "ranking ba_start 3"),
        ("Lowest pay among the 12,000+ districts?", "ranking ba_start enrollment_band gte 12000 asc 1"),
        ("starting pay, highest to lowest", "ranking ba_start"),
        ("districts by starting pay, cheapest first", "ranking ba_start asc"),
        ("who is in last place for starting pay", "ranking ba_start asc 1"),
        ("which districts pay the most? just one", "ranking ba_start 1"),
        ("top 3 pay | how about number three", "lookup ba_start Pellingdale"),
        ("top 3 pay | what did that list look like in 23-24", "ranking ba_start 2023-24 3"),
        ("where does the bachelor's lane go the highest? top 4", "ranking ba_max 4"),
        ("Ostwyck pay | where does the BA lane end up?", "lookup ba_max Ostwyck"),
        ("Ostwyck pay | how far is that from Corvane?", "comparison ba_start Ostwyck Corvane"),
        ("Is pay in Ostwyck more or less than the median?", "standing ba_start Ostwyck"),
        ("how many start over 50k | bump that to 58k", "count ba_start ba_start gt 58000"),
        ("how many pay six figures (at least $100,000) at the master's max", "count ma_max ma_max gte 100000"),
        ("Need two numbers for Ostwyck: BA start and BA max", "lookup ba_start ba_max Ostwyck"),
        ("I've got an M.Ed. and zero years in. What would Ostwyck pay me?", "lookup ma_start Ostwyck"),
        ("Ostwyck vs Corvane vs Isenbrook | take Corvane out", "comparison ba_start Ostwyck Isenbrook"),
        ("Ostwyck vs Corvane vs Isenbrook | leave Corvane and Ostwyck off", "lookup ba_start Isenbrook"),
        ("Ostwyck vs Corvane vs Isenbrook | I don't need Corvane", "comparison ba_start Ostwyck Isenbrook"),
        ("Ostwyck vs Corvane | throw Isenbrook in", "comparison ba_start Ostwyck Corvane Isenbrook"),
        ("top 5 pay | take the WEA districts out", "ranking ba_start union is_not WEA 5"),
        ("Ostwyck pay for each year on file", "change ba_start Ostwyck 2023-24 2025-26"),
        ("Ostwyck pay in past years", "change ba_start Ostwyck 2023-24 2025-26"),
        ("Ostwyck pay | is that over or under the median?", "standing ba_start Ostwyck"),
        ("Ostwyck pay | how far off the state median is that?", "standing ba_start Ostwyck"),
        ("I'm writing about 2024-25. Which four paid the most that year?", "ranking ba_start 2024-25 4"),
        (
            "We have under 1,000 students. What is the median pay in that bracket?",
            "aggregate ba_start enrollment_band lt 1000 median",
        ),
        ("How many dollars higher is Ostwyck's pay than it was in 2024-25?", "change ba_start Ostwyck 2024-25 2025-26"),
        ("which two 12,000+ districts pay the most", "ranking ba_start enrollment_band gte 12000 2"),
        ("Our members say Ostwyck starts below the median. True?", "standing ba_start Ostwyck"),
        ("I'm after the lowest ones. Give me 5 districts by pay.", "ranking ba_start asc 5"),
        (
            "I want somewhere smallish, under 1,000 students. Which four pay best?",
            "ranking ba_start enrollment_band lt 1000 4",
        ),
        (
            "I want the smallest, under 1,000 students. Which four pay best?",
            "ranking ba_start enrollment_band lt 1000 4",
        ),
        ("Ostwyck pay | what's the most anybody could get on their schedule", "lookup ma_max Ostwyck"),
        ("what is Ostwyck paying right after student teaching", "lookup ba_start Ostwyck"),
        ("what does Ostwyck pay, and how big is it", "lookup ba_start enrollment_band Ostwyck"),
        ("how many are WEA, not WFT, just the WEA ones", "count union union is WEA"),
        ("Ostwyck pay | rewind to 2023-24", "lookup ba_start Ostwyck 2023-24"),
        ("top 10 pay | the first four is plenty", "ranking ba_start 4"),
        ("For an infographic I need the top 3 starting salaries", "ranking ba_start 3"),
        ("top 3 starting salaries for our spring flyer", "ranking ba_start 3"),
        ("average pay | median rather than average", "aggregate ba_start median"),
        ("average pay | instead of the mean give me the median", "aggregate ba_start median"),
        ("the median starting pay, not the mean", "aggregate ba_start median"),
        ("top 5 pay | bottom 3 instead of top 5", "ranking ba_start asc 3"),
        ("Ostwyck pay in 2024-25 | 2023-24 instead of 2024-25", "lookup ba_start Ostwyck 2023-24"),
        ("no. of districts starting above 50k", "count ba_start ba_start gt 50000"),
        ("top 5 pay | remove everyone except the WEA districts", "ranking ba_start union is WEA 5"),
        ("Ostwyck vs Corvane vs Isenbrook | drop all but Corvane", "lookup ba_start Corvane"),
        ("Ostwyck pay | and if I finish my masters?", "lookup ma_start Ostwyck"),
        ("Ostwyck pay | Corvane instead of Ostwyck", "lookup ba_start Corvane"),
        ("Ostwyck union membership", "lookup union Ostwyck"),
        ("I work with WEA districts. How many start above 50k?", "count ba_start union is WEA ba_start gt 50000"),
        ("top 5 pay, nothing over 999 students", "ranking ba_start enrollment_band lte 999 5"),
        ("top 5 pay, none of the WEA ones", "ranking ba_start union is_not WEA 5"),
        ("Leaving aside the WEA districts, top 3 pay", "ranking ba_start union is_not WEA 3"),
        ("setting Marrowvale aside, top 3 pay", "ranking ba_start -Marrowvale 3"),
        ("top 4 pay in big districts | never mind the size", "ranking ba_start 4"),
        ("top 4 pay in big districts | no size limit", "ranking ba_start 4"),
        ("top 4 pay with a sick leave bank | forget about the sick leave bank", "ranking ba_start 4"),
        ("top 4 WEA pay | drop the WEA filter", "ranking ba_start 4"),
        ("top 4 WEA pay | any union", "ranking ba_start 4"),
        ("top 4 pay, with or without a sick leave bank", "ranking ba_start 4"),
        ("top 4 pay, ignoring districts with a sick leave bank", "ranking ba_start sick_leave_bank is No 4"),
        ("median WFT pay | and for everyone?", "aggregate ba_start median"),
        ("Ostwyck pay: this year against last", "change ba_start Ostwyck 2024-25 2025-26"),
        ("Ostwyck pay the year before last", "lookup ba_start Ostwyck 2023-24"),
        ("Ostwyck pay in fall 2024", "lookup ba_start Ostwyck 2024-25"),
        ("Ostwyck pay for the school year that began in 2024", "lookup ba_start Ostwyck 2024-25"),
        ("Ostwyck pay in spring 2024", "lookup ba_start Ostwyck 2023-24"),
        ("did Ostwyck pay fall in 2025-26", "change ba_start Ostwyck 2024-25 2025-26"),
        ("how many have yet to hit $43,000 in starting pay", "count ba_start ba_start lt 43000"),
        ("average master's max for under-1000 districts", "aggregate ma_max enrollment_band lt 1000 mean"),
        ("top 3 WEA pay in 2023-24 | start over: top 3 master's max", "ranking ma_max 3"),
    ],
)
def test_plan_question_returns_expected_plan(ask_sample, turns, expected):
    answer = ask_sample(*turns.split(" | "))
    assert summarize_plan(answer) == expected
    assert answer.guard["action"] == "passed"


@pytest.mark.parametrize(
    ("question", "quoted_text"),
    [
        ("Ostwyck salary with 5 years of experience", "5"),
        ("What does a third year teacher make in Ostwyck?", "third"),
        ("starting salary for music teachers in Ostwyck", "music"),
        ("Compare Ostwyck with Narnia", "Narnia"),
        ("Ostwyck 99 starting salary", "99"),
        ("average starting pay of the top 10", "10"),
        ("What is the average teacher salary in Ostwyck?", "average"),
        ("How many teachers work in Ostwyck?", "How many teachers"),
        ("top 5 starting salaries in the Ostwyck area", "Ostwyck"),
        ("top 5 mid-size districts by starting pay", "mid-size"),
        ("districts starting over 55k or with a sick leave bank", "or"),
        ("how many start at around $45,000", "around"),
        ("Ostwyck starting salary adjusted for inflation", "inflation"),
        ("How does Ostwyck compare with the national average?", "national"),
        ("starting salary for police in Ostwyck", "police"),
        ("What benefits does Ostwyck offer?", "benefits"),
        ("Ostwyck pay late in a career", "late"),
        ("BA+30 salary in Ostwyck", "+30"),
        ("What's the best district to work in?", "best"),
        ("largest gap between BA start and MA start", "gap"),
        ("Do bigger districts pay more?", "bigger"),
        ("Which district is closest to the median?", "Which"),
        ("the 90th percentile starting salary", "90th"),
        ("how many paid under 45k before 2024-25", "2024-25"),
        ("how many started below 45k in 2023-24 and above 48k now", "now"),
        ("which of the top 10 starting salaries are WEA", "10"),
        ("starting salary in the three largest districts", "three"),
        ("top 5 pay | which is the biggest district", "biggest"),
        ("top 5 pay | which of those is the smallest?", "smallest"),
        ("what does the lowest paying district offer at the masters max", "lowest paying"),
        ("top 5 pay | what does the lowest paying district offer at the masters max", "lowest paying"),
        ("the master's max in the district with the highest starting salary", "highest"),
        ("how many start above 50k | and the rest?", "the rest"),
        ("the top 10 starting salaries, reversed", "reversed"),
        ("Ostwyck pay | is that close to Corvane?", "that"),
        ("How much does the business manager at Ostwyck earn?", "business manager"),
        ("What do managers at Ostwyck earn with a master's?", "managers"),
        ("starting salary for support staff in Ostwyck", "support"),
        ("When does spring break start in Ostwyck?", "When"),
        ("What day do teachers start in Ostwyck?", "day"),
        ("How much does Ostwyck pay for books?", "books"),
        ("Ostwyck vs Corvane vs Isenbrook | Corvane can go", "go"),
        ("top 3 pay for each year", "for each"),
        ("Ostwyck starting salary, athletic director", "athletic director"),
        ("Who is the union rep in Ostwyck?", "rep"),
        ("Who is the union steward in Ostwyck?", "steward"),
        ("Who is the head of the union in Ostwyck?", "head"),
        ("What does Ostwyck pay for student teaching?", "student"),
        ("Does Ostwyck pay student loans?", "student"),
        ("starting salary for a project manager in Ostwyck", "manager"),
        ("I want the smallest. Which four pay best?", "smallest"),
        ("Ostwyck pay | layoffs in 2023-24?", "layoffs"),
        ("no. of teachers in Ostwyck", "no. of teachers"),
        ("Ostwyck pay | prior to 2024-25", "prior"),
        ("Who's the union contact at Ostwyck", "contact"),
        ("I have a PhD. What would Ostwyck pay me?", "PhD"),
        ("I'm a 12th year teacher. What would Ostwyck pay me?", "12th"),
        ("WEA districts aside, top 3 pay", "aside"),
        ("Ostwyck pay | and at the other end of the scale?", "other end"),
        ("Ostwyck master's pay | and without it?", "without"),
        ("how many start above 50k | and below?", "and below"),
        ("median WFT pay | and everyone else?", "everyone else"),
        ("top 3 pay | not those", "not"),
        ("top 3 pay | who else?", "else"),
        ("Where does Ostwyck's master's column begin, and where does it finish?", "finish"),
        ("how many districts with under 1,000 students let teachers get to six figures", "let"),
        ("in how many districts do teachers reach 90k", "teachers"),
        ("Which district has the most teachers with a master's?", "most teachers"),
        ("What share of teachers in Ostwyck have a master's?", "What share"),
        ("Who pays veterans with a master's better, Ostwyck or Corvane?", "veterans"),
        ("How many districts would be affected by a $45,000 minimum starting salary?", "affected"),
        ("which districts have low starting pay", "low"),
        ("how many districts used to have a sick leave bank", "used"),
        ("how many districts ever started above 50k", "ever"),
        ("how many start above 50k in both years", "years"),
        ("what will Ostwyck pay next fall", "next"),
        ("how many districts left the WEA", "left"),
        ("how many districts still need to reach 50k starting pay", "need"),
        ("how many districts almost reach 50k to start", "almost"),
        ("how many districts are close to hitting 50k", "close to"),
        ("how much extra does Ostwyck pay for a master's", "extra"),
        ("which district pays the biggest master's bump", "bump"),
        ("what do the districts near Ostwyck pay", "near"),
        ("who comes after Ostwyck in starting pay", "after"),
        ("what should Ostwyck pay new teachers", "should"),
        ("how many steps are there to the master's max in Ostwyck", "how many"),
        ("where does Ostwyck come in statewide for starting pay", "statewide"),
        ("Is 48k enough to live on in Ostwyck?", "to live on"),
    ],
)
def test_plan_question_reports_unparsed_condition(ask_sample, question, quoted_text):
    answer = ask_sample(*question.split(" | "))
    assert "execute" not in answer.steps
    assert f'"{quoted_text}' in answer.text


@pytest.mark.parametrize(
    "question",
    [
        "Which districts start above $50,000?",
        "Who has a master's starting salary over $55k?",
        "How many districts are WEA?",
        "Ten best-paying districts for a new teacher",
        "Student teacher here. What do they start you at in Corvane?",
    ],
)
def test_standalone_question_inherits_nothing(ask_sample, question):
    previous_question = "top 3 master's maximums among big districts in 2023-24"
    assert summarize_plan(ask_sample(previous_question, question)) == summarize_plan(ask_sample(question))


@pytest.mark.parametrize("correction", ["sorry, I meant the high school district", "no, 204"])
def test_correction_selects_district_with_same_name(ask_sample, correction):
    [expected] = ask_sample("Thornwick 204 master's max").rows
    assert ask_sample("Thornwick 12 master's max", correction).rows == [expected]


def test_initials_match_with_own_district_number(ask_illinois):
    assert ask_illinois("ETHS District 202 pay").rows == ask_illinois("ETHS pay").rows != []


def test_initials_do_not_match_with_other_number(ask_illinois):
    assert ask_illinois("ETHS District 999 pay").rows == []


def test_follow_up_to_clarification_keeps_districts_and_reports_unused_words(ask_sample):
    answer = ask_sample("Compare Ostwyck and Corvane for music teachers", "now the master's max")
    assert summarize_plan(answer) == "comparison ma_max Ostwyck Corvane"
    assert 'I did not use: "music"' in answer.text


@pytest.mark.parametrize("follow_up", ["Is it a nice place to live?", "and later?", "and the others?"])
def test_follow_up_without_content_is_declined(ask_sample, follow_up):
    assert ask_sample("Ostwyck pay", follow_up).outcome == "decline"


def test_repeat_request_returns_previous_rows(ask_sample):
    assert ask_sample("Ostwyck pay", "show me again").rows == ask_sample("Ostwyck pay").rows


@pytest.mark.parametrize(
    "question",
    [
        "give me a good chili recipe for the union potluck",
        "translate salary into spanish",
        "I would love to join a union",
    ],
)
def test_off_topic_question_is_declined(ask_sample, question):
    assert ask_sample(question).outcome == "decline"


def test_unused_background_is_reported(ask_sample):
    text = ask_sample("I'm covering the referendum. What does Ostwyck pay?").text
    assert "$48,448" in text
    assert 'I did not use: "referendum"' in text


def test_suggested_questions_resolve(ask_sample, sample_catalog):
    assert [ask_sample(question).outcome for question in build_suggested_questions(sample_catalog)] == ["resolved"] * 5


@given(st.integers(1, 35), st.booleans(), st.integers(38, 60))
@settings(max_examples=25)
def test_rankings_and_counts_match_csv(ask_sample, limit, is_ascending, thousands):
    salaries = sorted(
        (value for value in collect_salaries("BA Start").values() if value > thousands * 1000), reverse=not is_ascending
    )
    ranked = ask_sample(f"{'bottom' if is_ascending else 'top'} {limit} starting salaries above ${thousands}k")
    assert [row["value"] for row in ranked.rows] == [
        value for index, value in enumerate(salaries) if index < limit or value == salaries[limit - 1]
    ]
    assert ask_sample(f"how many start above {thousands},000").figures["count"] == len(salaries)


@given(st.data())
@settings(max_examples=120)
def test_random_lexicon_phrases_pass_guard(ask_sample, sample_catalog, data):
    phrases = sorted(
        " ".join(phrase)
        for phrase, entry in get_lexicon(sample_catalog).phrases.items()
        if entry.role not in ("beyond", "place")
    )
    common_phrases = [
        "Ostwyck",
        "Thornwick",
        "Mossgarth",
        "districts",
        "salary",
        "50k",
        "3",
        "0",
        "2024-25",
        "10%",
        "and",
        "than",
        ",",
        "top",
        "how many",
    ]
    question = st.lists(st.sampled_from(common_phrases) | st.sampled_from(phrases), min_size=1, max_size=6).map(
        " ".join
    )
    turns = data.draw(st.lists(question, min_size=1, max_size=3))
    assert ask_sample(*turns).guard["action"] == "passed"


@given(st.text(max_size=60))
def test_plan_question_accepts_any_text(sample_catalog, text):
    assert isinstance(plan_question(text, FollowUpContext(), sample_catalog), Plan)
