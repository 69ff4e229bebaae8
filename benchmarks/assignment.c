/* Only the assignment, with every constant folded, as in peer_implementations.train_with_numba. */
#include <math.h>
#include <stdint.h>

static double clip(double value, double low, double high) {
    return value < low ? low : value > high ? high : value;
}

void train(double q[20][20][2], long episodes, uint64_t rng_state) {
    for (long episode = 0; episode < episodes; episode++) {
        double x = -0.5;
        double xdot = 0;
        int i = 9;
        int j = 9;
        for (int step = 0; step < 20; step++) {
            /* xorshift64 */
            rng_state ^= rng_state << 13;
            rng_state ^= rng_state >> 7;
            rng_state ^= rng_state << 17;
            double uniform_sample = (rng_state >> 11) * 0x1p-53;
            int action = uniform_sample < 1 / (1 + exp(q[i][j][0] - q[i][j][1]));
            double next_xdot = xdot + 0.05 * (-29.4 * cos(3 * x) + (2 * action - 1) * 10.0 - 0.5 * xdot);
            x = clip(x + 0.05 * xdot, -1.5, 0.5);
            xdot = clip(next_xdot, -5, 5);
            int next_i = ceil((x + 1.5) / 2 * 19 - 0.5);
            int next_j = ceil((xdot + 5) / 10 * 19 - 0.5);
            double *next_row = q[next_i][next_j];
            double next_value = next_row[0] > next_row[1] ? next_row[0] : next_row[1];
            q[i][j][action] = 0.9 * q[i][j][action] + 0.1 * (x + 0.95 * next_value);
            i = next_i;
            j = next_j;
        }
    }
}
