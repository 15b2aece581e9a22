# Role -> value -> phrases: the query vocabulary for any table. Plurals also match, and the longest phrase is used.
# Phrases for measures and locations come from the catalog and its mappings.
order:
  desc: [highest, top, most, best, greatest, biggest, largest, highest paying, best paying, top paying, best paid, highest paid,
    leading, leads, most generous, descending, high to low, highest to lowest, highest first, best to worst,
    most to least, largest to smallest, longest, slowest, most expensive, priciest, fattest,
    richest, strongest, steepest, heftiest, most lucrative, most competitive]
  asc: [lowest, bottom, least, worst, smallest, fewest, cheapest, stingiest, lowest paying, worst paying, lowest paid,
    worst paid, ascending, low to high, lowest to highest, lowest first, worst to best, least to most, smallest to largest,
    shortest, quickest, dead last, least expensive, least generous, from the bottom, weakest, leanest, skimpiest,
    lowest ranked, slimmest, thinnest, least competitive]
fastest:
  "": [fastest]
flip:
  "": [reverse, reversed, flip, other end, other way, opposite]
compare:
  gt: [over, above, more than, greater than, higher than, bigger than, larger than, better than, longer than, exceed, exceeding,
    in excess of, north of, upwards of, beyond, past, beat, crack, break, surpass, eclipse, cross, pass, broke, broken, ">", outpay, more then, higher then, greater then]
  gte: [at least, no less than, not less than, at or above, at or over, minimum of, ">=", equal to or greater than,
    greater than or equal to, no fewer than, hit, reach, atleast, get to, make it to]
  lt: [under, below, less than, fewer than, lower than, smaller than, worse than, shorter than, south of, short of, "<",
    beneath, less then, lower then, fewer then]
  lte: [at most, no more than, not more than, at or below, at or under, up to, "<=", less than or equal to,
    no higher than]
  is: [exactly, equal to, equal, precisely, "=", same as, the same as]
bound:
  gte: [or more, or higher, or above, or over, or better, or greater, or up, and up, and above, and over, and higher, plus, "+",
    or larger, or bigger]
  lte: [or less, or fewer, or lower, or below, or under, and under, and below, and lower, or smaller]
comparative:
  desc: [more, higher, better, greater, bigger, larger, longer, faster]
  asc: [less, lower, worse, fewer, smaller, shorter, cheaper, trail, lag]
between:
  "": [between, btwn, btw, ranging from, in the range of]
about:
  "": [around, approximately, roughly, close to, near, nearest, closest, about the same, roughly the same]
statistic:
  mean: [average, avg, mean, on average, averaged]
  median: [median, typical, typically, middle, middle of the pack, midpoint, usual, going rate, what do most]
  sum: [total, sum, combined, altogether, in total, add up, all together]
  range: [range, spread]
count:
  count: [how many, how many school districts, how many school systems, number of school districts, number of, count, tally, how common, how widespread, num,
    number districts]
  share: [what share, what percent, what percentage, what fraction, what proportion, what portion, share of, percent of,
    percentage of, "% of", fraction of, proportion of, "what %", do most]
rank:
  "": [rank, ranked, ranking, sort, sorted, order, ordered, in order, leaderboard, league table, standing, percentile, position]
standing:
  "": [stand, stack up, stacks up, measure up, fall, fit in, land, sit, competitive, is that good, is that high, is that low,
    is that a lot, is that normal, that put, that leave, rest of the state, other district, everyone else, everybody else, the rest]
which:
  "": [which, who, whos, what district, what school district, what schools, list, name, where, any district, are there any,
    anyone, anybody, anywhere, are there, show me districts, show districts, find districts, show me everybody, show me everyone]
versus:
  "": [compare, compared, comparing, comparison, versus, vs, v, against, difference, differ, diff, gap, side by side,
    relative to, next to, head to head, contrast, line up, stack, benchmark, more or less than, in line with, on par with, how far off,
    how far from, how close to]
add:
  "": [add, also, too, as well, include, including, throw in, alongside, add in, bring in]
change:
  "": [change, changed, changing, trend, trended, over time, over the years, history, historical, moved, move, evolve, evolved,
    year over year, yoy, year to year, trajectory, up or down, shift, shifted, happened to, progression, budge, up from, down from,
    different from, up since, down since, up on, any different, stayed the same, stay the same, kept up, then and now]
  up: [increase, increased, raise, raised, rise, risen, rose, grow, grew, grown, growth, growing, gain, gained, jump, jumped,
    go up, gone up, went up, going up, goes up, bump, bumped, boost, boosted, hike, hiked, climb, climbed, improve, improved,
    improvement, added, tacked on, tacked onto]
  down: [decrease, decreased, drop, dropped, decline, declined, fell, fallen, cut, go down, gone down, went down, shrink,
    shrank, shrunk, lost, loss, lowered, lower its, lower their, reduced, dip, dipped]
since:
  "": [since]
every_year:
  "": [each year, every year, all years, by year, year by year, all the years, all three years, all 3 years, across years,
    across the years, all available years, the three years, each of the three years, every available year,
    available years, years available, years on file, years you have, through the years, earlier years]
year:
  newest: [now, today, current, currently, this year, this school year, latest, newest, most recent, these days, right now,
    nowadays, present, current year, latest year, newest year, most recent year]
  previous: [last year, last school year, a year ago, past year, last yr]
  before: [previous year, prior year, year before, year earlier, a year earlier, a year before, previous school year, year prior, year before that,
    prior school year, preceding year, school year before, school year before that]
  "-2": [year before last, two years back, 2 years back, two years ago, 2 years ago, last two years, last 2 years, past two years, past 2 years]
  "-3": [three years back, 3 years back, three years ago, 3 years ago, last three years, last 3 years, past three years, past 3 years]
  "-4": [four years back, 4 years back, four years ago, 4 years ago, last four years, last 4 years, past four years, past 4 years]
  "-5": [five years ago, 5 years ago, last five years, last 5 years, past five years, past 5 years]
  "-10": [ten years ago, 10 years ago, a decade ago, last decade, past decade, last ten years, last 10 years, past 10 years]
  first: [earliest, earliest year, oldest year]
way:
  percent: [percent, percentage, "%", pct, percentage terms, percentage wise, proportionally]
  amount: [in dollars, dollar, dollar terms, dollar amount, "$", absolute]
peers:
  size: [its size, their size, that size, this size, same size, similar size, similarly sized, similar sized, comparable size,
    like sized, same sized, peer, peer group, peer district, similar district, comparable district, districts like,
    same enrollment, similar enrollment, comparable enrollment, same enrollment band, same enrollment range, its enrollment band,
    its enrollment range, size peers, similar in size, comparable in size, close in size, sized like, its size band, same size band, its own size, our size, others like,
    as big as, as large as, as small as, its band, same band, its bracket, same bracket]
  type: [its type, same type, its kind, same kind]
state:
  "": [state, statewide, state wide, overall, all districts, whole state, in general, for everyone, for everybody,
    across the board]
nation:
  "": [nation, national, nationally, nationwide, country, united states, usa, america, the us]
not:
  "": [no, not, without, lack, lacking, dont, doesnt, didnt, do not, arent, isnt, non, never, havent, hasnt, neither, nor, wont, cant,
    fail to, yet to]
missing:
  "": [missing, blank, unreported, left blank, no data, no value]
reported:
  "": [report, reported, reporting]
except:
  "": [except, excluding, exclude, other than, besides, apart from, aside from, outside, outside of, not counting,
    not including, leave out, leaving out, take out, remove, minus, but not, skip, except for,
    instead of, rather than, lose, swap, swap out, replace, get rid of, delete, omit, ditch]
  dismiss: [forget, never mind, scratch, ignore, ignoring, disregard, regardless of, irrespective of, no matter, with or without,
    dont care about, do not care about]
by:
  "": [by, per, each, for each, across, broken down by, break down by, breakdown by, break it down by, break that down by,
    grouped by, split by]
breakdown:
  "": [breakdown, distribution, broken down]
follow:
  "": [what about, how about, and what about, same for, same thing, same list, same ranking, same question, instead, only, just, again, narrow, limit,
    restrict, filter, make it, make that, trim, shorten, expand, extend, redo, rerun, what if, do the same, same but, i meant, wat about, how bout, what bout, what abt, how abt, wbu, hbu]
it:
  "": [it, its, that, there, they, their, theirs, that district, this district, that one, same district, the district]
those:
  "": [those, these, them, em, of those, of these, of them, that list, that group, both, the two, either, all three]
ordinal:
  "1": [first, 1st, former, top one, number one, number 1, leader, winner]
  "2": [second, 2nd, runner up]
  "3": [third, 3rd]
  "4": [fourth, 4th]
  "5": [fifth, 5th]
  "6": [sixth, 6th]
  "7": [seventh, 7th]
  "8": [eighth, 8th]
  "9": [ninth, 9th]
  "10": [tenth, 10th]
  "-1": [last, latter, bottom one]
all:
  "": [all, every, full list, whole list, complete list, entire list, everything]
explain:
  sources: [source, cite, citation, where is that from, where is this from, where does that come from, where did that come from,
    where does this come from, where did you get, come from, came from, coming from, where from, where that from,
    which file, what file, which row, what row, says who, reference, who published, where are those from, where are these from,
    where is it from]
  method: [how did you, how do you, how was that, how is that calculated, how were these, how were those, methodology, method,
    explain, show your work, calculated, how are these ranked]
catalog:
  "": [what data, which data, what do you have, what can you, what do you know, what can i ask, what years, which years,
    what datasets, what metrics, what measures, which states do, what states do, which states are, what states are,
    what kind of data, what kind of questions,
    what information, what info, what sources, who are you, what do you cover, how does this work]
greeting:
  "": [hi, hello, hey, help, thanks, thank you, good morning, good afternoon, good evening]
agree:
  "": ["yes", yeah, yep, yup, sure, go on, go ahead, correct, please do]
amount:
  "100000": [six figures, 6 figures, six figure]
vague:
  "": [small, big, large, tiny, huge, mid size, mid sized, midsize, midsized, medium, medium size, medium sized]
unlimited:
  "": [unlimited, no limit, no cap, uncapped]
or:
  "": [or]
# Out of scope: these need data or judgment that district tables lack, unless a mapping defines the word.
beyond:
  "": [why, predict, prediction, forecast, projected, projection, next year, next school year, future, will be, inflation,
    real terms, cost of living, to live on, afford, adjusted, after tax, take home, hourly, per hour, monthly, per month, weekly, biweekly, per paycheck, per day, daily, weighted,
    principal, superintendent, administrator, admin, aide, paraprofessional, para, substitute, sub, nurse, custodian, janitor,
    driver, coach, coaching, counselor, librarian, secretary, professor, psychologist, social worker, stipend, bonus, signing,
    test, score, graduation, dropout, attendance, class size, ratio, rate, turnover, retention, vacancy, shortage, strike, job opening,
    tax, budget, revenue, funding, tuition, private, catholic, rural, urban, suburban, suburb, downstate, upstate, collar,
    county, region, metro, chicagoland, southern, northern, central, western, eastern, nearby, neighboring, neighbor,
    surrounding, miles, weather, correlation, correlate, standard deviation, quartile, phd, doctorate, doctoral, doctor, edd,
    maternity, parental, should i, should we, should be paid, worth, fair, underpaid, overpaid, race, gender, women, men, demographics,
    how many teachers, number of teachers, how many staff, how many employees, how many people, how many schools,
    number of schools, school start, classes start, start date, start time, special ed teacher, special education teacher,
    actual salary, payroll, part time, state minimum, legal minimum, minimum wage, by law, including benefits, with benefits,
    plus benefits, total compensation, spend on, double, twice, half, poem, essay, joke, song, write me, dues, low income, good place, happy teachers,
    good district, good school, president, retire, student teacher, how often,
    spring break, summer break, fall break, winter break, how do i, how can i]
# Phrases that contain a word from above but have no effect on the plan.
nothing:
  "": [how do i find, how can i find, how can i see, across districts, i forget, school year, a year, per year, each teacher, first of all, first off, by the way, at all, all right, of course, i mean, you mean,
    that means, no worries, no rush, not sure, dont know, do not know, no idea, if possible, make sure, makes sense, in order to,
    right there, hi there, hey there, hello there, is there, more or less, or so, or not, yes or no, just curious, just wondering,
    just need, just want, just tell, just give, one more, a bit more, tell me more, help me, can you help, look up, pull up, end up,
    last question, last one thing, next up, over at, over in, down in, up in, out there, all i need, that is all, total of,
    fact check, public school, school system, full time, to be fair, who has a, who have a, who is, someone who, teacher who, teachers who,
    how much is it, what is it, is it true, it is, it take, for a story, for a report, for my report, hard to, or something, or what,
    should i expect, should we expect, double check, on file, by any chance, this fall, in the fall, in place, how far, big favor, small favor, big help, big thanks, small thing]
