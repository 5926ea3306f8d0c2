"""The hit callers on simulated screens with a known truth. Seeds 0 to 49 were not used in tuning."""

from dataclasses import replace

from motiwlib.simulate.screens import screen
from motiwlib.simulate.stress import FURTHER, SCENARIOS
from motiwlib.validation.hit_calling import score_screen, stress_summary, stress_test

SEEDS = range(50)

print(stress_summary(stress_test(SEEDS)).round(3).to_string(index=False), flush=True)
print(stress_summary(stress_test(SEEDS, FURTHER, ["default"])).round(3).to_string(index=False), flush=True)
empty = stress_test(SEEDS, {name: replace(scenario, hits=0) for name, scenario in SCENARIOS.items()}, ["default"])
print("Screens with a call, of 50 with no true hit:")
print((empty["called"] > 0)[empty["nominal"] == 0.05].groupby(empty["scenario"], sort=False).sum().to_string())
for tracks in (150, 300):
    print(f"The paper's screen on 24 plates, with {tracks} tracks a well:")
    print(score_screen(screen(layouts=8, wells=384, tracks=tracks)).round(1).to_string(index=False), flush=True)
