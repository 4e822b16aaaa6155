# Stands in for a GPU program, and runs on the CPU: gradient descent with momentum on Rosenbrock's valley.
# Prints the loss, the two settings, and the device that a real program would have found.
BEGIN {
  for (step = 0; step < steps; step++) {
    valley = y - x * x
    vx = momentum * vx + rate * (2 * (1 - x) + 400 * x * valley)
    vy = momentum * vy - rate * 200 * valley
    x += vx
    y += vy
  }
  printf "%.6f\t%s\t%s\tGPU %s\n", (1 - x) ^ 2 + 100 * (y - x * x) ^ 2, rate, momentum, ENVIRON["BLOCKYARD_GPUS"]
}
