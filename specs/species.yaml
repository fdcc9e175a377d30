version: 1
title: Telling three penguin species apart
audit:
  purpose: Which measurements decide between Adelie, Chinstrap and Gentoo, for the penguin that the model finds hardest.
  conclusion: >
    **Fit for use on penguins like these.** The model misses one of the 83 held out, though so few give only a rough
    measure. It takes the hardest penguin, a Chinstrap, for an Adelie, chiefly because of its bill length.

data:
  path: ../samples/penguins.csv
  target: species
  features: [bill_length_mm, bill_depth_mm, flipper_length_mm, body_mass_g]

features:
  bill_length_mm: {label: Bill length, unit: mm}
  bill_depth_mm: {label: Bill depth, unit: mm}
  flipper_length_mm: {label: Flipper length, unit: mm}
  body_mass_g: {label: Body mass, unit: g}

models:
  logistic: {fit: sklearn.linear_model.LogisticRegression, holdout: 0.25, label: Logistic regression}

instances:
  - {name: The hardest penguin, pick: largest-error}
  - {name: A Gentoo, where: "species == 'Gentoo'"}

comparisons:
  - {compare: classes, title: Three species along bill length, features: [bill_length_mm], instances: [The hardest penguin]}
