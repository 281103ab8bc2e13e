/* Draws the Mandelbrot set in the terminal.
 *
 *   opgraph build mandelbrot.og -o libmandelbrot.a
 *   cc -O2 -I. main.c libmandelbrot.a -o mandelbrot && ./mandelbrot
 */
#include "mandelbrot.h"

#include <stdio.h>

enum { WIDTH = 79, HEIGHT = 33, LIMIT = 1000 };

int main(void)
{
    static const char shades[] = "   ..::--==++**";
    int32_t steps[HEIGHT][WIDTH];
    if (escape_times(NULL, WIDTH, HEIGHT, LIMIT, *steps) != OG_OK) {
        fprintf(stderr, "%s\n", og_last_error(NULL));
        return 1;
    }
    for (int row = 0; row < HEIGHT; row++) {
        for (int column = 0; column < WIDTH; column++) {
            size_t count = (size_t)steps[row][column];
            putchar(count == LIMIT ? '#' : count < sizeof shades - 1 ? shades[count] : '%');
        }
        putchar('\n');
    }
    return 0;
}
