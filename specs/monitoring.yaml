version: 1
title: Yearly review of the punctuality scorecard
audit:
  date: 2026-12-01
  purpose: >
    A scorecard in points flags departures from New York that may arrive late. It was built on the first quarter
    of 2013. Did it hold for the rest of the year? A sample report on public data.
  conclusion: >
    **It held, but its points for distance should go.** The scorecard ranks flights within our limit in every month,
    and its grades are in order. It gives 14 points to flights of 1,500 miles or more, which the later outcomes do not
    bear out. Its scores shifted in September, October and December, though within our limit.

data:
  path: ../samples/flights.csv
  target: late
  features: [airport, hour, backlog, humidity, distance]

samples:
  development: {where: "date < '2013-04-01'"}
  live: {where: "date >= '2013-04-01'"}

features:
  late: {label: Late arrival}
  date: {label: Date}
  airport: {label: Airport, fixed: true}
  hour: {label: Hour of departure}
  backlog: {label: Earlier flights late, unit: "%", special: {-9: No earlier flights}}
  humidity: {label: Humidity, unit: "%"}
  distance: {label: Distance, unit: miles, fixed: true}

# Fewer points mean a higher risk, so the adverse outcome lies below the cutoff.
models:
  scorecard: {callable: "../samples/scorecard.py:points", ranking: descending, label: Scorecard}

output: {class: 1, label: Points}
decision: {cutoff: 535, above: Not flagged, below: Flagged}
grades: {A: 565, B: 550, C: 535, D: 520, E: 500}

instances:
  - {name: A flagged flight, where: "date >= '2013-12-01' and scorecard < 535", pick: spread}

comparisons:
  - {compare: performance, samples: [live], by: date, period: month}
  - {compare: drift, from: development, to: live, by: date, period: month}

checks:
  - {check: performance, metric: auc, min: 0.6, sample: live, by: date, period: month}
  - {check: grades, sample: live}
  - {check: drift, from: development, to: live, max: 0.25, by: date, period: month}
