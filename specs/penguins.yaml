version: 1
title: Telling a penguin's sex from its measurements
audit:
  purpose: >
    What the forest looks at when it calls a penguin female, and which parts of its
    what-if curves describe penguins that could exist.
  conclusion: >
    **Fit for a first guess.** The forest is right for about nine in ten of the 83 penguins held out, and goes chiefly by
    bill depth and body mass. Parts of its what-if curves describe no real penguin, so ignore their grey stretches.

data:
  path: ../samples/penguins.csv
  target: sex

features:
  species: {label: Species}
  bill_length_mm: {label: Bill length, unit: mm}
  bill_depth_mm: {label: Bill depth, unit: mm}
  flipper_length_mm: {label: Flipper length, unit: mm}
  body_mass_g: {label: Body mass, unit: g}

models:
  forest: {fit: sklearn.ensemble.RandomForestClassifier, params: {n_estimators: 200}, holdout: 0.25, label: Random forest}

output: {class: female, label: Probability of being female}

instances:
  - {name: The lightest Gentoo, where: "species == 'Gentoo' and body_mass_g <= 3950"}
  - {name: An Adelie, row: 0}

comparisons:
  - compare: instances
    title: Bill depth, for two penguins
    text: A bill 17 mm deep is ordinary for the Gentoo's mass, and found in its species, but not both at once.
    features: [bill_depth_mm]
  - {compare: interaction, features: [bill_depth_mm, species], instances: [The lightest Gentoo]}
  - {compare: surrogate, size: 3, instances: [An Adelie]}
