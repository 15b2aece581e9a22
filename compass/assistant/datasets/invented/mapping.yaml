name: invented-sample
title: Westmark teacher salaries (invented sample)
publisher: Compass
invented: true
state: Westmark
id: {scheme: sample, columns: {District Code: 5}}
name_column: District
year_from: file_name
symbols: {n/a: not_applicable}
facets: teacher-pay
aliases:
  00307: [BMU]
metrics:
  ba_start:
    label: starting salary with a bachelor's degree
    column: BA Start
    tags: [salary, bachelors, start]
    unit: dollars
    symbols: {0: not_addressed}
    plausible: [20000, 250000]
  ma_start:
    label: starting salary with a master's degree
    column: MA Start
    tags: [salary, masters, start]
    unit: dollars
    symbols: {0: not_addressed}
    plausible: [20000, 250000]
  ma_max:
    label: maximum salary with a master's degree
    column: MA Max
    tags: [salary, masters, maximum]
    unit: dollars
    symbols: {0: not_addressed}
    plausible: [20000, 250000]
  ba_max:
    label: maximum salary with a bachelor's degree
    column: BA Max
    tags: [salary, bachelors, maximum]
    unit: dollars
    symbols: {0: not_addressed}
    plausible: [20000, 250000]
  enrollment_band:
    label: enrollment range
    column: Enrollment
    unit: band
    noun: students
    role: size
    synonyms: [enrollment, enrolment, student, pupil, size, how big]
    values:
      Under 1,000: {high: 999, synonyms: [small district, smallest district]}
      1,000-4,999: {low: 1000, high: 4999}
      5,000-11,999: {low: 5000, high: 11999}
      12,000 and over: {low: 12000, synonyms: [large district, largest district, big district, biggest district]}
  union:
    label: union affiliation
    column: Union
    unit: text
    synonyms: [union, affiliated, represent]
    values: {WEA: {}, WFT: {}, Independent: {}}
  district_type:
    label: district type
    column: Type
    unit: text
    role: type
    synonyms: [type]
    values:
      unified district: {pattern: Unified}
      elementary district: {pattern: Elementary}
      high school district: {pattern: High school}
      cooperative: {pattern: Cooperative, unusual: true, synonyms: [coop, co op]}
      career center: {pattern: Career center, unusual: true}
  sick_leave_bank:
    label: sick leave bank
    column: Sick Leave Bank
    unit: yes_no
    only_yes: true
    synonyms: [sick bank]
  personal_days:
    label: paid personal leave
    column: Personal Days
    unit: count
    noun: days
    synonyms: [personal day, personal leave]
