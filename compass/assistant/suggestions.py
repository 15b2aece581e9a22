"""Build starter questions from the approved data."""

from compass.assistant.catalog import Catalog
from compass.assistant.formatting import format_metric_value
from compass.assistant.query.population import calculate_statistic


def build_suggested_questions(catalog: Catalog) -> list[str]:
    metric = next((metric for metric in catalog.metrics.values() if metric.is_numeric), None)
    if metric is None:
        return ["What data do you have?"] if catalog.sources else []
    years = catalog.list_years(metric.key)
    cells = catalog.get_column(metric.key, years[-1])
    values_by_district = {
        district: cell.value for district, cell in cells.items() if isinstance(cell.value, int | float)
    }
    names = [
        district.name for district in sorted(values_by_district, key=values_by_district.__getitem__, reverse=True)[:2]
    ]
    questions = [f"Which 5 districts have the highest {metric.label}?"]
    if len(names) == 2 and (median := calculate_statistic("median", values_by_district.values())):
        rounded_median = round(median, 2 - len(str(int(median))))
        questions += [
            f"Compare the {metric.label} in {names[0]} and {names[1]}",
            f"How many districts have a {metric.label} above {format_metric_value(rounded_median, metric)}?",
        ]
        if len(years) > 1:
            questions.append(f"How has the median {metric.label} changed since {years[0]}?")
    return [*questions, "What data do you have?"]
