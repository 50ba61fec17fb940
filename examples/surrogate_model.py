"""Replace a simulation by a network that Levenberg-Marquardt fits, and use its derivatives.

The simulation is a ball thrown against air resistance. Its surrogate gives the range and the time
of flight, and then finds the angle of the longest throw from where the range's derivative is zero.
"""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import brentq, minimize_scalar

from skmlp import MLPRegressor

GRAVITY, DRAG = 9.81, 0.02


def throw(speed, degrees):
    """The range in metres and the time of flight in seconds."""

    def motion(_, state):
        velocity = state[2:]
        return [*velocity, *(-DRAG * np.hypot(*velocity) * velocity - [0, GRAVITY])]

    def height(_, state):
        return state[1]

    height.terminal, height.direction = True, -1
    start = [0, 0, speed * np.cos(np.radians(degrees)), speed * np.sin(np.radians(degrees))]
    flight = solve_ivp(motion, (0, 60), start, "DOP853", events=height, rtol=1e-10, atol=1e-10)
    return flight.y[0, -1], flight.t[-1]


X = np.random.default_rng(0).uniform([10, 20], [40, 70], size=(350, 2))
y = np.array([throw(*row) for row in X])
model = MLPRegressor(solver="lm", random_state=0).fit(X[:300], y[:300])

metres, seconds = np.median(np.abs(model.predict(X[300:]) - y[300:]), axis=0)
print(f"Median error on new throws: {metres:.1e} m and {seconds:.1e} s")

best = brentq(lambda degrees: model.input_jacobian([[30, degrees]])[0, 0, 1], 25, 65)
true = minimize_scalar(lambda degrees: -throw(30, degrees)[0], bounds=(25, 65)).x
print(f"Best angle at 30 m/s: {best:.4f}° by the surrogate, {true:.4f}° by the simulation")
