"""Whether real sensors' noise, and real soil's answer to rain, lie within the simulated population's."""

import numpy as np
from real_data import SERIES, cleveland_files, example_site, require_data, whole_record

from slopewatch.simulation.population import SPIN_UP, draw_specimen
from slopewatch.simulation.records import observe, site_for
from slopewatch.site.quantities import DAY

STEP = 300.0


def noise(values):
    differences = np.abs(np.diff(values[~np.isnan(values)], 2))
    return np.mean(np.minimum(differences, np.quantile(differences, 0.95))) / 1.954


def response(rain, moisture):
    """Over the wettest hours: the median rise in water content within a day, and the hours that it takes."""
    day, hourly = round(DAY / STEP), np.convolve(np.nan_to_num(rain), np.ones(12))[11:]
    rises, hours = [], []
    for _ in range(10):
        start = int(np.argmax(hourly[:-day]))
        hourly[max(start - day, 0) : start + day] = 0
        after = moisture[start : start + day]
        if not np.isnan(after[0]):
            rises.append(np.nanmax(after) - after[0])
            hours.append(np.argmax(after - after[0] >= 0.8 * rises[-1]) * STEP / 3600)
    return (np.median(rises), np.median(hours)) if rises else (np.nan, np.nan)


def simulated():
    found = {"displacement": [], "pore_pressure": [], "soil_moisture": [], "response": []}
    for number in range(400):
        specimen = draw_specimen(np.random.default_rng((1, number)))
        if specimen.ground.failure is None:
            readings = observe(specimen, site_for(specimen, STEP), SPIN_UP, SPIN_UP + 120 * DAY)
            series = {
                i.kind: values
                for i, values in zip(specimen.instruments, readings.value.T, strict=True)
            }
            for kind in found.keys() & series.keys():
                found[kind].append(noise(series[kind]))
            if {"rain", "soil_moisture"} <= series.keys():
                found["response"].append(response(series["rain"], series["soil_moisture"]))
    return found


def compare(what, population, real):
    low, high = np.nanquantile(population, [0.025, 0.975])
    inside = sum(low <= value <= high for value in real)
    print(
        f"{what}: simulated {low:.2g} to {high:.2g}; real {', '.join(f'{v:.2g}' for v in real)}; {inside} of {len(real)} inside"
    )


def main():
    found = simulated()
    kabasan = (
        whole_record(example_site("kabasan"), *SERIES.glob("kabasan-2003/*.gz")).value[:15_000].T
    )
    cleveland = whole_record(example_site("cleveland-middle"), *cleveland_files("middle")).value[
        -1000:, 2
    ]
    rain, *moisture = whole_record(
        example_site("puerto-rico"), *SERIES.glob("puerto-rico-toa5/*.gz")
    ).value.T[:5]
    compare(
        "displacement noise, m", found["displacement"], [*map(noise, kabasan[:3]), noise(cleveland)]
    )
    compare("pore pressure noise, Pa", found["pore_pressure"], list(map(noise, kabasan[3:])))
    compare("water content noise", found["soil_moisture"], list(map(noise, moisture)))
    real, population = (
        np.array([response(rain, probe) for probe in moisture]),
        np.array(found["response"]),
    )
    compare("rise after heavy rain", population[:, 0], real[:, 0])
    compare("hours to rise", population[:, 1], real[:, 1])


if __name__ == "__main__":
    require_data()
    main()
