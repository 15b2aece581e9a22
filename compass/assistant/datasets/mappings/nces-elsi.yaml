name: nces-elsi
title: Common Core of Data (ELSI export)
publisher: National Center for Education Statistics
url: https://nces.ed.gov/ccd/elsi/
id: {scheme: nces, columns: {"Agency ID - NCES Assigned [District] Latest available year": 7}}
name_column: Agency Name
state_column: ["State Name [District] Latest available year", "State Abbr [District] Latest available year"]
year_from: columns
symbols: {"†": not_applicable, "–": not_addressed, "-": not_addressed, "‡": not_addressed}
caveats:
  per_pupil: Total expenditure includes construction and debt, and agencies that serve other districts' pupils can show very high amounts per pupil.

# Whoever makes an export chooses its columns, so every metric is optional.
metrics:
  spending_per_pupil:
    label: total spending per pupil
    column: "Total Expenditures (TOTALEXP) per Pupil (V33) [*] {year}"
    unit: dollars
    synonyms: [spending, spend, spent, spender, expenditure, total expenditure, total spending, per pupil, per student, per kid,
      per child, ppe, cost per pupil, cost per student, spend on each student]
    caveats: per_pupil
    plausible: [1000, 200000]
    optional: true
  students:
    label: enrollment
    column: ["Total Students (UG PK-12) [*] {year}", "Total Students All Grades (Excludes AE) [*] {year}"]
    unit: count
    noun: students
    role: size
    adds_up: true
    synonyms: [student, enrolment, enrolled, enroll, pupil, kid, size, how big, how large]
    optional: true
  grade_8_students:
    label: grade 8 enrollment
    column: "Grade 8 Students [*] {year}"
    unit: count
    noun: students
    adds_up: true
    synonyms: [grade 8, grade 8 student, 8th grade, 8th grader, 8th grade student, 8th grade enrollment, eighth grade,
      eighth grader, eighth grade student, eighth grade enrollment]
    optional: true
  diplomas:
    label: number of diploma recipients
    column: "Diploma Recipients [*] {year}"
    unit: count
    adds_up: true
    synonyms: [diploma, diploma recipient, graduates, high school graduates, students graduated]
    optional: true
  free_lunch_students:
    label: number of students with free or reduced-price lunch
    column: "Total Free and Reduced Lunch Students [*] {year}"
    unit: count
    adds_up: true
    synonyms: [free lunch, reduced lunch, free and reduced lunch, free or reduced lunch, free and reduced price lunch,
      free or reduced price lunch, free and reduced lunch student, free lunch student, frl, frpl]
    optional: true
  teachers:
    label: number of full-time-equivalent teachers
    column: "Full-Time Equivalent (FTE) Teachers [*] {year}"
    unit: count
    adds_up: true
    synonyms: [fte, fte teacher, number of teachers]
    optional: true
  pupil_teacher_ratio:
    label: pupil-teacher ratio
    column: "Pupil/Teacher Ratio [*] {year}"
    unit: count
    synonyms: [student teacher ratio, students per teacher, pupils per teacher]
    optional: true
  county:
    label: county name
    column: "County Name [*] {year}"
    unit: text
    synonyms: [what county, which county]
    optional: true
  agency_type:
    label: agency type
    column: "Agency Type [*] {year}"
    unit: text
    role: type
    synonyms: [type, district type]
    values:
      regular district: {pattern: '^[12]\b', synonyms: [regular school district, regular local school district, ordinary district]}
      supervisory union: {pattern: '^3\b', unusual: true}
      regional service agency: {pattern: '^4\b', unusual: true}
      state or federal agency: {pattern: '^[56]\b', unusual: true}
      charter district: {pattern: '^7\b', unusual: true, synonyms: [charter]}
      other agency: {pattern: '^8\b', unusual: true}
      specialized district: {pattern: '^9\b', unusual: true, synonyms: [specialized]}
    optional: true
