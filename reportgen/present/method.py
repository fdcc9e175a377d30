"""The end of the report: how to read it, the method, the provenance and the lines to sign."""

from collections.abc import Iterator

from reportgen.core.numbers import counted, listing, number
from reportgen.present.blocks import Block, Facts, Item, Items, Paragraph, Section, Tabular
from reportgen.present.summary import headline_metrics
from reportgen.present.text import Cell, Code, Name, Row, Strong, Text, joined, numeric
from reportgen.review.wording import Phrasing
from reportgen.schema.effects import PairsResult
from reportgen.schema.explanations import DEFAULT_REFERENCE, Reference
from reportgen.schema.performance import PerformanceResult
from reportgen.schema.records import Reconciliation
from reportgen.schema.results import Results
from reportgen.stats.metrics import METRICS


def guide(say: Phrasing) -> Section:
    results = say.results
    if not results.explained_models:
        return Section("guide", "How to read this", [Paragraph("The figures describe the scores, and show no cause.")])
    reference = results.references[DEFAULT_REFERENCE]
    rows = reference.description + say.weighted
    if reference.rows_used(results.explained_models[0].name) < reference.rows:
        rows = f"{counted(len(reference.background), 'row')} drawn at random from {rows}"

    points: dict[str, Text] = {}
    if say.in_factors:
        points["A relativity is measured against the reference."] = (
            f"The base is the geometric mean of the predictions for {rows}. Times the relativities (Shapley values of "
            "the log of the prediction), it gives this prediction: orange raises it, blue lowers it. Bars and curves "
            "are on log axes. Another reference gives other relativities."
        )
    else:
        points["A contribution is measured against the reference."] = (
            f"The baseline is the mean prediction for {rows}. The contributions (Shapley values) share out the gap "
            "from there to this prediction: orange raises it, blue lowers it. Another reference gives other "
            "contributions."
        )
    points["Mixed rows may be unrealistic."] = (
        "Contributions come from rows that mix one row’s values with those of reference rows. Where features move "
        "together, some such rows could not exist, and the model is guessing."
    )
    if results.instances:
        points["A contribution is not what happens if the feature is changed."] = (
            "For that, read the profile: the small curve of the prediction as one feature varies and the rest stay. It "
            "holds for this instance only. Grey marks values that are implausible given its other features, as about "
            "1 in 20 real values would be. Levels keep one order, by mean prediction; a hollow dot is a missing value."
        )
    if results.instances and results.decision:
        points["Reasons and flips describe the model, and are not advice."] = [
            "The principal reasons are the largest contributions towards ",
            Name(results.decision.adverse_outcome),
            ". A flip gives the nearest plausible values of one feature at which the outcome changes, a lasting change "
            "before a narrow one; “up to” or “down to” says where the plausible values end.",
        ]
    points["Nothing here is causal."] = "The report says how the model responds to its inputs, not how the world does."
    items = [Item([Strong(lead), " ", text]) for lead, text in points.items()]
    return Section("guide", "How to read this", [Items(items, "guide")])


def method(say: Phrasing) -> Section:
    results = say.results
    sections = [Section("data-and-models", "Data and models", [*_data(say), *_models(say)])]
    if results.explained_models:
        sections.append(Section("shapley-values", "Shapley values", list(_shapley_values(say))))
    if any(not result.obstacle for result in results.comparisons_of(PairsResult)):
        text = (
            "A pair’s interaction is its partial dependence less that of each feature alone, and its typical size is "
            "the standard deviation of that over the rows: the unnormalised form of Friedman’s H. The share that "
            "single features miss is the variance of the prediction less the sum of their partial dependences, over "
            "that of the prediction. An instance’s interaction is the whole Shapley interaction index against the "
            "main reference."
        )
        sections.append(Section("interactions", "Interactions", [Paragraph(text)]))
    return Section("method", "Method", sections)


def _data(say: Phrasing) -> Iterator[Block]:
    results = say.results
    explained = counted(len(results.features), "feature")
    if results.explained_models:
        explained += f" {'are' if results.features[1:] else 'is'} explained"
    sentences: list[Text] = [f"The data have {counted(results.data.rows, 'row')}, and {explained}."]
    for group, members in results.groups.items():
        sentences.append(["The group ", Name(group), f" ({say.features(members, 20)}) counts as one."])
    if results.constraints:
        rules = joined((Code(constraint.expression) for constraint in results.constraints), " and ")
        sentences.append(["Real rows are declared to satisfy ", rules, "."])
    if measures := dict.fromkeys(association.measure for association in results.associations):
        suited = ", as suits their kinds" if len(measures) > 1 else ""
        sentences.append(f"How far features move together is measured by {listing(measures, last='or')}{suited}.")
    yield Paragraph(joined([*sentences, *results.data.notes], " "))

    if results.derived:
        sentences = [
            "A derived column is computed anew in every changed row. It has no contribution of its own: any effect "
            "that it has is counted with its sources."
        ]
        for column in results.derived:
            rounded = f", rounded to {column.rounded_to} as in the data" if column.rounded_to else ""
            sentences.append([Name(column.label), " is ", Code(column.formula), f"{rounded}."])
        yield Paragraph(joined(sentences, " "))


def _models(say: Phrasing) -> Iterator[Block]:
    results = say.results
    matches = {record.model: _match_text(record, say) for record in results.reconciliations}
    measured, entries = {name for one in results.comparisons_of(PerformanceResult) for name in one.models}, []
    for model in results.models:
        sentences: list[Text] = [[f"{model.description}, from ", Code(model.source), "."]]
        if not model.column and len(model.features) < len(results.features):
            sentences.append(f"It uses {len(model.features)} of the features.")
        sentences += model.notes
        # A further model that no section measures may have other rows than the first, so it shares no table.
        if model.performance and model.name not in {*measured, results.models[0].name}:
            values = headline_metrics(model.performance, results)
            if figures := listing(f"{METRICS[name].label} {number(value)}" for name, value in values.items()):
                sentences.append(f"It has {figures}, on {model.performance.measured_on}.")
        if model.why_unexplained and model is not results.models[0]:
            sentences.append(f"It {model.why_unexplained}.")
        if matches and not model.column:
            sentences.append(f"It {matches.get(model.name, 'was not compared with recorded scores')}.")
        entries.append((Name(model.label), joined(sentences, " ")))
    yield Facts(entries)
    if not matches and not results.models[0].column:
        these = "these are the models" if results.models[1:] else "this is the model"
        lack = "No comparison was made with scores that the real system recorded"
        yield Paragraph(f"{lack}, so nothing here proves that {these} in use.")


def _match_text(record: Reconciliation, say: Phrasing) -> str:
    rows = say.results.data.rows
    some = f"the {record.rows:,} of {rows:,} rows that have one"
    which = f"all {counted(rows, 'row')}" if record.rows == rows else some
    closeness = f"to within {number(record.tolerance, 2, trim=True)}" if record.largest_difference else "exactly"
    return f"matches the score recorded in {say.feature(record.column)} for {which}, {closeness}"


def _shapley_values(say: Phrasing) -> Iterator[Block]:
    results = say.results
    yield Paragraph(
        "Each feature’s contribution is its Shapley value in the game where a set of features is worth "
        f"{'the log of ' if say.in_factors else ''}the model’s prediction with the instance’s values on that set and a "
        "reference row’s values elsewhere, averaged over the reference rows"
        f"{f' by {say.weighting}' if results.data.weight else ''}."
        f"{' The pages show the exponentials, which multiply.' if say.in_factors else ''} Where rows or orderings are "
        "sampled, the interval covers both kinds of error. The residual is the prediction less the baseline and all "
        "contributions."
    )
    yield Facts([_reference(name, one, say) for name, one in results.references.items() if not one.instance])

    rows = []
    for one in results.explanations:
        if one.output == results.instance_named[one.instance].output:
            effort = f"{one.method}, {one.effort}"
            if one.method == "exact":
                effort = "exact" if one.exact else f"{one.effort}, sampled rows"
            names = Name(say.model(one.model)), Name("main" if one.reference == DEFAULT_REFERENCE else one.reference)
            sizes = numeric(number(one.model_rows, trim=True)), numeric(number(one.residual, 1))
            rows.append(Row(one.instance, *names, f"{effort}; {one.route}", *sizes))
    if rows:
        heading = Row("Instance", "Model", "Reference", "Engine and effort", numeric("Model rows"), numeric("Residual"))
        yield Tabular("Engine and effort", [heading], rows, "plain effort")


def _reference(name: str, reference: Reference, say: Phrasing) -> tuple[Text, Text]:
    used: Text = "all used"
    if len(reference.background) < reference.rows and len(reference.whole_for) < len(say.results.explained_models):
        used = [
            f"of which {number(len(reference.background), trim=True)} were drawn at random",
            f", by {say.weighting}" if say.results.data.weight else "",
            ["; all were used for ", Name(", ".join(reference.whole_for))] if reference.whole_for else "",
        ]
    term: Text = "Main reference" if name == DEFAULT_REFERENCE else ["Reference “", Name(name), "”"]
    return term, [f"{reference.description}: {counted(reference.rows, 'row')}, ", used, "."]


def provenance(results: Results) -> Section:
    record = results.provenance
    rows = [
        Row(one.role.replace("model ", "model: ", 1), Name(one.path), Cell(one.sha256 or "none", role="digest"))
        for one in record.inputs
    ]
    packages = "".join(f"{name}\u00a0{version}, " for name, version in record.packages.items())
    verify = Code("reportgen verify")
    rebuilding: Text = [
        ", in the spec’s folder. The same inputs and software give the same bytes; ",
        [verify, " checks that the HTML, the PDF or results.json follows from them."],
    ]
    if not record.command.startswith("reportgen build"):
        rebuilding = [". Some inputs came from memory, so ", verify, " cannot check this report."]
    attached = "The spec and results.json, which holds every number shown here and no data rows but the instances."
    facts: list[tuple[Text, Text]] = [
        ("Seed", str(record.seed)),
        ("Software", f"{packages}on {record.platform}"),
        ("To rebuild", [Code(record.command), rebuilding]),
        ("In the HTML and the PDF", attached),
    ]
    inputs = Tabular("Inputs", [Row("Input", "File", "SHA-256")], rows, "plain inputs")
    return Section("provenance", "Provenance", [inputs, Facts(facts)])


def signoff(results: Results) -> Iterator[Section]:
    if rows := [Row(role, "", "", "") for role in results.audit.signoff]:
        table = Tabular("Sign-off", [Row("Role", "Name", "Date", "Signature")], rows, "signoff")
        yield Section("signoff", "Sign-off", [table])
