from valuecast.report.formatting import abbreviate_text, format_number, format_percent


def test_format_number_keeps_three_digits_and_integer_part():
    numbers = [-0.0, -1.2345, 999.7, 12345.6, 0.000123456, 1e-9, 3e15]
    formatted = ["0", "−1.23", "1,000", "12,346", "0.000123", "1e−09", "3e+15"]
    assert [*map(format_number, numbers)] == formatted


def test_format_percent_reserves_0_and_100():
    fractions = [0, 1e-6, 0.125, 0.99999, 1]
    assert [*map(format_percent, fractions)] == ["0%", "under 0.1%", "12.5%", "over 99.9%", "100%"]


def test_abbreviate_text_elides_middle():
    assert abbreviate_text("sensor_of_the_pump_17", 11) == "senso…mp_17"
