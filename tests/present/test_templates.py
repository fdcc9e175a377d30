import pytest
from support import needs_pango


def with_template(loans, run, text, name="report.html", formats="html"):
    (loans.folder / "mine").mkdir(exist_ok=True)
    (loans.folder / "mine" / name).write_text(text)
    return run("build", loans.spec(report={"templates": "mine"}), "--out", "out", "--format", formats)


@pytest.mark.parametrize("parent", ["builtin/report.html", "report.html"])
def test_one_block_can_be_replaced(loans, run, parent):
    text = (
        f'{{% extends "{parent}" %}}{{% block guide %}}<p>Ours, for '
        f"{{{{ results.instances[0].name }}}}</p>{{% endblock %}}"
    )
    assert with_template(loans, run, text).code == 0
    page = loans.files()["report.html"]
    assert b"Ours, for A-0" in page
    assert b"Nothing here is causal" not in page
    assert run("verify", "spec.yaml", "out/report.html").code == 0
    run("render", "out/report.html", "--out", "again", "--format", "html", "--templates", "mine")
    assert loans.files("again")["report.html"] == page


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{{ results.__class__.__mro__ }}", "unsafe"),
        ("{{ results.parse_file('loans.csv') }}", "unsafe"),
        ("{{ results.caveats.clear() }}", "unsafe"),
        ('{% include "../loans.csv" %}', "TemplateNotFound"),
        ("\n{{ reslts }}", "guide.html:2"),
        ("{% if %}", "guide.html:1"),
    ],
)
def test_a_template_cannot_leave_the_sandbox_and_its_faults_are_located(loans, run, text, message):
    ran = with_template(loans, run, text, "guide.html")
    assert (ran.code, message in ran.err) == (2, True)


def test_a_page_must_carry_its_results(loans, run):
    ran = with_template(loans, run, "<p>Only this</p>")
    assert (ran.code, "does not carry the results" in ran.err) == (2, True)


def test_the_pdf_step_reads_no_file(loans, run):
    needs_pango()
    from pypdf import PdfReader

    secret = (loans.folder / "loans.csv").as_uri()
    ran = with_template(
        loans, run, f'<link rel="attachment" href="{secret}"><a rel="attachment" href="{secret}">x</a>', formats="pdf"
    )
    assert "disallowed protocol" in ran.err
    assert set(PdfReader(loans.folder / "out/report.pdf").attachments) == {"spec.yaml", "results.json"}
