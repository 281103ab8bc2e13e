/* Normalises a binary PPM image, or a gradient if none is named, on a context of its own.
 *
 *   opgraph build normalise.og -o libnormalise.a
 *   cc -O2 -I. main.c libnormalise.a -o normalise && ./normalise photo.ppm
 */
#include "normalise.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct image {
    int width, height;
    uint8_t *pixels; /* NULL if there is no image */
} image;

static image read_ppm(const char *path)
{
    image picture = {0};
    FILE *file = fopen(path, "rb");
    if (!file)
        return picture;
    int greatest;
    if (fscanf(file, "P6 %5d %5d %3d%*c", &picture.width, &picture.height, &greatest) == 3 &&
        picture.width > 0 && picture.height > 0 && greatest == 255) {
        size_t bytes = (size_t)picture.width * (size_t)picture.height * 3;
        picture.pixels = malloc(bytes);
        if (picture.pixels && fread(picture.pixels, 1, bytes, file) != bytes) {
            free(picture.pixels);
            picture.pixels = NULL;
        }
    }
    fclose(file);
    return picture;
}

static image make_gradient(void)
{
    image picture = {256, 256, malloc((size_t)256 * 256 * 3)};
    for (int i = 0; picture.pixels && i < 256 * 256; i++) {
        picture.pixels[3 * i] = (uint8_t)(i % 256);
        picture.pixels[3 * i + 1] = (uint8_t)(i / 256);
        picture.pixels[3 * i + 2] = 255;
    }
    return picture;
}

static void print_means(const float *planes, size_t area)
{
    for (size_t channel = 0; channel < 3; channel++) {
        double sum = 0;
        for (size_t i = 0; i < area; i++)
            sum += planes[channel * area + i];
        printf("%c: mean %.3f\n", "RGB"[channel], sum / (double)area);
    }
}

int main(int argc, char **argv)
{
    image picture = argc > 1 ? read_ppm(argv[1]) : make_gradient();
    if (!picture.pixels) {
        fprintf(stderr, "cannot read an 8-bit binary PPM image\n");
        return 1;
    }
    size_t area = (size_t)picture.width * (size_t)picture.height;
    float *planes = malloc(3 * area * sizeof *planes);

    /* A server that has a thread for each request wants no more threads from the graph. */
    og_context *context = og_context_create();
    og_status status = planes && context ? og_context_set_threads(context, 1) : OG_ERROR_MEMORY;
    if (status == OG_OK)
        status = normalise(context, picture.height, picture.width, picture.pixels, planes);
    if (status == OG_OK)
        print_means(planes, area);
    else
        fprintf(stderr, "%s: %s\n", og_status_text(status), og_last_error(context));

    og_context_destroy(context);
    free(planes);
    free(picture.pixels);
    return status != OG_OK;
}
