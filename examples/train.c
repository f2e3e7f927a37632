/* Data-parallel training of a small image classifier, in four steps:
 *
 *   1. Rank 0 loads the images once, into memory that all ranks share.
 *   2. Each rank opens a view of them on its device.
 *   3. Each rank runs its shard of a batch through the network with tutti_gemm and a few kernels. An
 *      allreduce sums the gradients, so that all ranks make the same update to their own copy of the weights.
 *   4. The ranks share out the test images, and an allreduce counts the right answers.
 *
 * With idx.h and train_*.h beside this file:
 *
 *     cc -O3 train.c -o train $(pkg-config --cflags --libs tutti) -lz -lm
 *     tutti run -n 2 ./train */
#define _POSIX_C_SOURCE 200809L

#include <getopt.h>
#include <time.h>
#include <tutti.h>

#include "idx.h"
#include "train_device.h"

#define FASHION_MNIST "/usr/share/datasets/fashion-mnist"

enum { HIDDEN = 128, BATCH = 256, STEPS = 2000, REPORTS = 10, FIXED_SHARDS = 8 };

static const float PEAK_RATE = 0.1F;

/* Images are scaled to this typical length, as vectors, so that one learning rate suits any size. */
static const double IMAGE_LENGTH = 12;

static tutti_comm *world;
static size_t ranks;

/* For failures that all ranks know of: one reports it, and none leaves before it has. */
static _Noreturn void fail_together(const char *sentence)
{
    if (rank == 0)
        fprintf(stderr, "train: %s\n", sentence);
    check(tutti_barrier(world, NULL));
    tutti_comm_destroy(world);
    exit(1);
}

/* From 0 up to 1. The same seed gives the same numbers on every rank and machine. */
static double random_fraction(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (double)(*seed >> 11) * 0x1p-53;
}

/* ---- Steps 1 and 2: the data ---- */

typedef struct {
    size_t count[IDX_PARTS], pixels, classes;
    float *shared_images;      /* one per row: the training images, then the test images */
    int *labels;               /* shared too */
    void *images, *label_view; /* the device's views of those */
} data_set;

/* Finds the mean image, and the factor that gives the differences from it the wanted length. */
static double measure_images(const idx_file *file, double *mean)
{
    double squares = 0;

    for (size_t i = 0; i < file->count; i++) {
        for (size_t p = 0; p < file->length; p++)
            mean[p] += idx_value(file, i * file->length + p);
    }
    for (size_t p = 0; p < file->length; p++)
        mean[p] /= (double)file->count;
    for (size_t i = 0; i < file->count; i++) {
        for (size_t p = 0; p < file->length; p++)
            squares += pow(idx_value(file, i * file->length + p) - mean[p], 2);
    }
    return squares > 0 ? IMAGE_LENGTH / sqrt(squares / (double)file->count) : 1;
}

/* Shared memory takes plain stores. Each part is shuffled, so that any run of rows makes a fair batch. */
static void store_data(const idx_set *files, data_set *data)
{
    double *mean = zeros(data->pixels, sizeof *mean);
    double scale = measure_images(&files->images[IDX_TRAIN], mean);
    uint64_t seed = 1;

    for (size_t part = 0, row = 0; part < IDX_PARTS; part++) {
        size_t *order = zeros(data->count[part], sizeof *order);

        for (size_t i = 0; i < data->count[part]; i++) {
            size_t other = (size_t)(random_fraction(&seed) * (double)(i + 1));

            order[i] = order[other];
            order[other] = i;
        }
        for (size_t i = 0; i < data->count[part]; i++, row++) {
            float *image = data->shared_images + row * data->pixels;

            for (size_t p = 0; p < data->pixels; p++)
                image[p] =
                    (float)((idx_value(&files->images[part], order[i] * data->pixels + p) - mean[p]) * scale);
            data->labels[row] = (int)idx_value(&files->labels[part], order[i]);
        }
        free(order);
    }
    free(mean);
}

static data_set load_data(const char *folder, tutti_dsm *dsm)
{
    static idx_set files;
    data_set data = {0};

    /* Only rank 0 reads. The others learn the sizes from it, and sizes of 0 tell them that it failed. */
    if (rank == 0 && idx_set_read(folder, &files)) {
        data = (data_set){.count = {files.images[IDX_TRAIN].count, files.images[IDX_TEST].count},
                          .pixels = files.images[IDX_TRAIN].length,
                          .classes = files.classes};
    }
    check(tutti_broadcast(&data, &data, sizeof data, TUTTI_U8, 0, world, NULL));
    if (data.pixels == 0) {
        tutti_dsm_destroy(dsm);
        fail_together(idx_error);
    }

    /* All ranks allocate together, and get the same addresses. */
    size_t rows = data.count[IDX_TRAIN] + data.count[IDX_TEST], bytes = rows * data.pixels * sizeof(float);
    void *images, *labels;

    check(tutti_dsm_alloc(dsm, bytes, NULL, &images));
    check(tutti_dsm_alloc(dsm, rows * sizeof(int), NULL, &labels));
    data.shared_images = images;
    data.labels = labels;
    if (rank == 0) {
        store_data(&files, &data);
        idx_set_free(&files);
    }
    check(tutti_dsm_barrier(dsm)); /* now every rank sees rank 0's stores */

    /* On a card this copies the images once. On the CPU it copies nothing. */
    check(tutti_dsm_view_open(dsm, images, bytes, TUTTI_READ, device, NULL, &data.images));
    check(tutti_dsm_view_open(dsm, labels, rows * sizeof(int), TUTTI_READ, home, NULL, &data.label_view));
    return data;
}

/* ---- The network: scores = max(0, images w1 + b1) w2 + b2 ---- */

/* Weights, or their gradients. They lie in one array, so that one allreduce carries them all; the loss rides
 * along behind them. */
typedef struct {
    float *all, *w1, *b1, *w2, *b2, *loss;
    size_t count; /* without the loss */
} parameters;

typedef struct {
    const data_set *data;
    parameters weights;
    float *hidden, *hidden_error, *scores, *losses, *ones; /* a row for each image of a shard */
} network;

static parameters parameters_create(const data_set *data)
{
    parameters p = {.count = (data->pixels + 1) * HIDDEN + (HIDDEN + 1) * data->classes};

    p.all = p.w1 = floats(p.count + 1);
    p.b1 = p.w1 + data->pixels * HIDDEN;
    p.w2 = p.b1 + HIDDEN;
    p.b2 = p.w2 + HIDDEN * data->classes;
    p.loss = p.b2 + data->classes;
    return p;
}

static network network_create(const data_set *data)
{
    network net = {.data = data,
                   .weights = parameters_create(data),
                   .hidden = floats(BATCH * HIDDEN),
                   .hidden_error = floats(BATCH * HIDDEN),
                   .scores = floats(BATCH * data->classes),
                   .losses = floats(BATCH),
                   .ones = floats(BATCH)};
    float *first = zeros(net.weights.count, sizeof *first), *w2 = first + (net.weights.w2 - net.weights.all),
          ones[BATCH];
    uint64_t seed = 2;

    for (size_t i = 0; i < data->pixels * HIDDEN; i++)
        first[i] = (float)((2 * random_fraction(&seed) - 1) / IMAGE_LENGTH);
    for (size_t i = 0; i < HIDDEN * data->classes; i++)
        w2[i] = (float)((2 * random_fraction(&seed) - 1) / sqrt(HIDDEN));
    for (size_t i = 0; i < BATCH; i++)
        ones[i] = 1;
    copy(net.weights.all, first, net.weights.count);
    copy(net.ones, ones, BATCH);
    free(first);
    return net;
}

static void network_destroy(network *net)
{
    float *all[] = {net->weights.all, net->hidden, net->hidden_error, net->scores, net->losses, net->ones};

    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        tutti_free(all[i]);
}

/* c = op(a) op(b) on this rank's device, where c is m by n. Each matrix may be in host or device memory. */
static void multiply(size_t m, size_t n, size_t k, const float *a, tutti_trans trans_a, const float *b,
                     tutti_trans trans_b, float *c)
{
    tutti_gemm_args args = {.size = sizeof args, .dtype = TUTTI_F32, .m = m, .n = n, .k = k};

    args.a = a;
    args.trans_a = trans_a;
    args.b = b;
    args.trans_b = trans_b;
    args.c = c;
    check(tutti_gemm(&args, &device, 1, stream));
}

/* Scores `count` images, from row `first` on. */
static void forward(network *net, size_t first, size_t count)
{
    size_t pixels = net->data->pixels, classes = net->data->classes;
    const float *images = (const float *)net->data->images + first * pixels;
    const parameters *w = &net->weights;

    multiply(count, HIDDEN, pixels, images, TUTTI_NO_TRANS, w->w1, TUTTI_NO_TRANS, net->hidden);
    run_add_bias(net->hidden, w->b1, count, HIDDEN, 0);
    multiply(count, classes, HIDDEN, net->hidden, TUTTI_NO_TRANS, w->w2, TUTTI_NO_TRANS, net->scores);
    run_add_bias(net->scores, w->b2, count, classes, -INFINITY);
}

/* After forward: the loss and its gradient, summed over the same images. A row of ones sums a matrix's rows.
 */
static void backward(network *net, size_t first, size_t count, const parameters *gradient)
{
    size_t pixels = net->data->pixels, classes = net->data->classes;
    const float *images = (const float *)net->data->images + first * pixels;
    float *error = net->scores;

    run_softmax_loss(error, (const int *)net->data->label_view + first, net->losses, count, classes);
    multiply(1, 1, count, net->ones, TUTTI_NO_TRANS, net->losses, TUTTI_NO_TRANS, gradient->loss);
    multiply(HIDDEN, classes, count, net->hidden, TUTTI_TRANS, error, TUTTI_NO_TRANS, gradient->w2);
    multiply(1, classes, count, net->ones, TUTTI_NO_TRANS, error, TUTTI_NO_TRANS, gradient->b2);

    multiply(count, HIDDEN, classes, error, TUTTI_NO_TRANS, net->weights.w2, TUTTI_TRANS, net->hidden_error);
    run_gate_errors(net->hidden_error, net->hidden, count * HIDDEN);
    multiply(pixels, HIDDEN, count, images, TUTTI_TRANS, net->hidden_error, TUTTI_NO_TRANS, gradient->w1);
    multiply(1, HIDDEN, count, net->ones, TUTTI_NO_TRANS, net->hidden_error, TUTTI_NO_TRANS, gradient->b1);
}

/* ---- Step 3: training ---- */

/* Leaves the whole batch's gradient in gradients[0], on every rank. Each rank has `own` shards of the batch.
 *
 * Tutti always adds pairwise in a fixed order, within a rank as between ranks. So eight shards are added as
 * ((0+1)+(2+3))+((4+5)+(6+7)) whether 1, 2, 4 or 8 ranks hold them, and the bits are the same. */
static void batch_gradient(network *net, size_t start, size_t batch, const parameters *gradients, size_t own)
{
    size_t shards = own * ranks, count = gradients[0].count + 1;
    const void *inputs[FIXED_SHARDS];
    float *sum = gradients[0].all;

    for (size_t i = 0; i < own; i++) {
        size_t shard = rank * own + i, from = batch * shard / shards, to = batch * (shard + 1) / shards;

        forward(net, start + from, to - from);
        backward(net, start + from, to - from, &gradients[i]);
        inputs[i] = gradients[i].all;
    }
    if (own > 1)
        check(tutti_reduce_local(inputs, own, sum, count, TUTTI_F32, TUTTI_SUM, stream));
    check(tutti_allreduce(sum, sum, count, TUTTI_F32, TUTTI_SUM, world, stream));
}

/* The rate falls to zero. */
static void train(network *net, size_t steps, size_t own_shards)
{
    size_t images = net->data->count[IDX_TRAIN], batch = images < BATCH ? images : BATCH, reported = 0;
    float *weights = net->weights.all, *velocity = floats(net->weights.count), batch_loss;
    parameters *gradients = zeros(own_shards, sizeof *gradients);
    double loss = 0;

    gradients[0] = parameters_create(net->data);
    for (size_t i = 1; i < own_shards; i++)
        gradients[i] = parameters_create(net->data);
    for (size_t step = 0; step < steps; step++) {
        float rate = PEAK_RATE * (float)(steps - step) / (float)steps, per_image = 1 / (float)batch;

        batch_gradient(net, step * batch % (images - batch + 1), batch, gradients, own_shards);
        run_descend(weights, velocity, gradients[0].all, net->weights.count, per_image, rate);
        copy(&batch_loss, gradients[0].loss, 1);
        loss += batch_loss * per_image;
        if (rank == 0 && (step + 1) * REPORTS / steps > step * REPORTS / steps) {
            printf("step %4zu of %zu: loss %.4f\n", step + 1, steps, loss / (double)(step + 1 - reported));
            reported = step + 1;
            loss = 0;
        }
    }
    for (size_t i = 0; i < own_shards; i++)
        tutti_free(gradients[i].all);
    free(gradients);
    tutti_free(velocity);
}

/* ---- Step 4: testing ---- */

static size_t best_class(const float *scores, size_t classes)
{
    size_t best = 0;

    for (size_t c = 1; c < classes; c++)
        best = scores[c] > scores[best] ? c : best;
    return best;
}

static double test_accuracy(network *net)
{
    const data_set *data = net->data;
    size_t start = data->count[IDX_TRAIN], end = start + data->count[IDX_TEST];
    float *scores = zeros(BATCH * data->classes, sizeof *scores);
    uint64_t right = 0;

    for (size_t first = start + rank * BATCH; first < end; first += ranks * BATCH) {
        size_t count = end - first < BATCH ? end - first : BATCH;

        forward(net, first, count);
        copy(scores, net->scores, count * data->classes);
        for (size_t i = 0; i < count; i++)
            right += (int)best_class(scores + i * data->classes, data->classes) == data->labels[first + i];
    }
    free(scores);
    check(tutti_allreduce(&right, &right, 1, TUTTI_U64, TUTTI_SUM, world, NULL));
    return (double)right / (double)data->count[IDX_TEST];
}

/* ---- The program ---- */

typedef struct {
    const char *folder;
    size_t steps;
    bool reproducible;
} options;

#define USAGE                                                                        \
    "usage: train [--data DIR] [--steps N] [--reproducible]\n"                       \
    "  --data DIR      a folder of IDX files named as MNIST's (" FASHION_MNIST ")\n" \
    "  --steps N       how many batches to learn from\n"                             \
    "  --reproducible  reach the same weights, bit for bit, on 1, 2, 4 and 8 ranks of one kind"

static options parse_options(int argc, char **argv)
{
    static const struct option known[] = {{"data", required_argument, NULL, 'd'},
                                          {"steps", required_argument, NULL, 's'},
                                          {"reproducible", no_argument, NULL, 'r'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    options chosen = {.steps = STEPS};
    char *end;

    opterr = rank == 0;
    for (int letter; (letter = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        if (letter == 'd') {
            chosen.folder = optarg;
        } else if (letter == 'r') {
            chosen.reproducible = true;
        } else if (letter == 's') {
            chosen.steps = strtoul(optarg, &end, 10);
            if (*end || chosen.steps < 1 || chosen.steps > 1000000000)
                fail_together("--steps takes a whole number from 1 to 1000000000");
        } else if (letter == 'h') {
            if (rank == 0)
                puts(USAGE);
            exit(tutti_comm_destroy(world) != TUTTI_OK);
        } else {
            fail_together(USAGE);
        }
    }
    if (optind < argc)
        fail_together("a folder goes after --data; " USAGE);
    if (chosen.reproducible && FIXED_SHARDS % ranks != 0)
        fail_together("--reproducible needs 1, 2, 4 or 8 ranks, which share a batch's 8 shards evenly");
    if (!chosen.folder && access(FASHION_MNIST, F_OK) != 0)
        fail_together("no " FASHION_MNIST "; install dataset-fashion-mnist, or pass --data DIR");
    chosen.folder = chosen.folder ? chosen.folder : FASHION_MNIST;
    return chosen;
}

static unsigned long checksum(const parameters *weights)
{
    float *here = zeros(weights->count, sizeof *here);

    copy(here, weights->all, weights->count);
    unsigned long sum = crc32_z(0, (const Bytef *)here, weights->count * sizeof *here);
    free(here);
    return sum;
}

static double seconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

int main(int argc, char **argv)
{
    /* The ranks are the parallelism. A BLAS would also start a thread per CPU that it may use, and its bits
     * depend on their number. */
    setenv("OMP_NUM_THREADS", "1", 1);
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    setvbuf(stdout, NULL, _IOLBF, 0);

    check(tutti_init(NULL, &world));
    rank = (size_t)tutti_comm_rank(world);
    ranks = (size_t)tutti_comm_size(world);

    options chosen = parse_options(argc, argv);
    tutti_device_info info = {.size = sizeof info};
    tutti_dsm *dsm;

    device_start(tutti_comm_device(world));
    check(tutti_device_describe(device, &info));
    check(tutti_dsm_create(world, &dsm));
    data_set data = load_data(chosen.folder, dsm);
    network net = network_create(&data);

    if (rank == 0)
        printf("%zu training and %zu test images of %zu pixels in %zu classes; %zu rank%s, rank 0 on %s\n",
               data.count[IDX_TRAIN], data.count[IDX_TEST], data.pixels, data.classes, ranks,
               ranks == 1 ? "" : "s", info.name);
    double start = seconds_now();

    train(&net, chosen.steps, chosen.reproducible ? FIXED_SHARDS / ranks : 1);
    double seconds = seconds_now() - start, accuracy = test_accuracy(&net);

    if (rank == 0) {
        printf("training time %.2f s\n", seconds);
        if (chosen.reproducible)
            printf("weights checksum %08lx\n", checksum(&net.weights));
        printf("test accuracy %.4f\n", accuracy);
    }

    network_destroy(&net);
    check(tutti_dsm_view_close(dsm, data.images, NULL));
    check(tutti_dsm_view_close(dsm, data.label_view, NULL));
    tutti_stream_destroy(stream);
    check(tutti_dsm_destroy(dsm));
    check(tutti_comm_destroy(world));
    return 0;
}
