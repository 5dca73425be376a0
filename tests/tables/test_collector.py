import pickle

from valuecast.diagnostics import format_option
from valuecast.tables.collector import DiagnosticCollector


def create_collector(column, count):
    collector = DiagnosticCollector()
    collector.add_note(t"Imputed (see {format_option('real')})", column, code="imputed")
    collector.add_count(
        "Skipped", count, "row", t" with {format_option('ends', 'cut')}.", code="skip"
    )
    return collector


def test_merge_notes_lists_columns_and_adds_counts():
    collector = create_collector("a", 1)
    collector.merge_notes(pickle.loads(pickle.dumps(create_collector("b", 2))))
    imputed, skipped = collector
    assert (imputed.code, imputed.parameters["columns"]) == ("imputed", ("a", "b"))
    assert imputed.command_text == 'Imputed (see --real): "a", "b".'
    assert (skipped.code, skipped) == ("skip", "Skipped 3 rows with ends='cut'.")
    assert skipped.command_text == "Skipped 3 rows with --ends cut."


def test_log_notes_logs_each_diagnostic_once(caplog):
    collector = create_collector("a", 0)
    collector.log_notes()
    collector.log_notes()
    assert [record.msg.code for record in caplog.records] == ["imputed"]
