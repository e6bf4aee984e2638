import json

import pytest

from tfstages.terraform.diagnostics import Diagnostic, plain_error
from tfstages.terraform.stream import Transcript, parse


def line(kind, message="", **more):
    return json.dumps({"@level": "info", "@message": message, "type": kind, **more})


def hook(kind, address, message="", **more):
    return line(kind, message, hook={"resource": {"addr": address}, "action": "create", **more})


def error_in(file):
    place = {"range": {"filename": file, "start": {"line": 3}}, "snippet": {"code": '  a = "b"'}}
    return parse(line("diagnostic", diagnostic={"severity": "error", "summary": "Bad", "detail": "Why", **place})).error


def test_an_id_is_recorded_but_not_shown():
    message = parse(hook("apply_complete", "a.b", "a.b: Creation complete after 0s [id=x]y]", id_value="x]y"))
    assert (message.text, message.address, message.id) == ("a.b: Creation complete after 0s", "a.b", "x]y")


@pytest.mark.parametrize("text", ["panic: oh", "{not json", '{"other": 1}', "[1]", ""])
def test_any_other_line_is_text(text):
    assert parse(text)[:2] == ("text", text)


def test_a_type_from_a_newer_engine_is_shown():
    assert parse(line("brand_new", "Something happened")).text == "Something happened"


def test_a_state_dump_is_kept_and_never_shown_even_when_cut_short():
    dump = line("log", "Emergency state dump", state={"password": "hunter2"})
    assert (parse(dump).text, json.loads(parse(dump).state_dump)) == ("", {"password": "hunter2"})
    assert parse(dump[:-2]).text == ""


def test_an_error_quotes_configuration_but_not_a_variable_file():
    assert error_in("main.tf") == Diagnostic("Bad", "Why", None, "main.tf", 3, 'a = "b"')
    assert error_in("prod.tfvars").source == ""


def test_the_notice_about_targeting_is_the_only_warning_left_out():
    def shown(summary):
        return parse(line("diagnostic", diagnostic={"severity": "warning", "summary": summary})).text

    assert (shown("Resource targeting is in effect"), shown("Deprecated")) == ("", "Warning: Deprecated")


def test_a_transcript_tells_what_started_and_how_it_ended():
    transcript = Transcript(code=-9)
    lines = [hook("apply_start", f"a.{name}") for name in "bcd"]
    for text in [*lines, hook("apply_complete", "a.b", id_value="1"), hook("apply_errored", "a.c"), "last words"]:
        transcript.note(parse(text))
    assert transcript.started - transcript.completed - transcript.errored == {("a.d", "create")}
    assert transcript.ids == {"a.b": "1"}
    assert transcript.failures() == [Diagnostic("The engine was killed by signal 9", "last words")]


def test_a_plain_error_loses_its_frame_and_any_line_of_a_variable_file():
    lines = ["\x1b[31mError: Bad value\x1b[0m", "", "  on prod.tfvars line 2:", '   2: key = "hunter2"', "", "Fix it."]
    error = plain_error("\n".join(["╷", *(f"│ {text}" for text in lines), "╵"]), 1)
    assert error.summary == "Bad value"
    assert "prod.tfvars line 2" in error.detail and "Fix it." in error.detail
    assert "hunter2" not in error.detail


def test_an_error_without_an_address_goes_to_the_failed_resource_whose_id_it_names():
    transcript = Transcript(code=1)
    for name in ("logs", "logs-old"):
        transcript.note(parse(hook("apply_start", f"aws_s3_bucket.{name}", id_value=name)))
        transcript.note(parse(hook("apply_errored", f"aws_s3_bucket.{name}")))
    for summary in ("deleting S3 Bucket (logs-old): not empty", "deleting S3 Bucket (logs): denied", "Failed to save"):
        transcript.note(parse(line("diagnostic", diagnostic={"severity": "error", "summary": summary})))
    assert [error.address for error in transcript.failures()] == ["aws_s3_bucket.logs-old", "aws_s3_bucket.logs", None]
