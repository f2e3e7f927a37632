/* What a job does not need, and whom it keeps out. */
#include <grp.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "scene.h"

enum { NOBODY = 65534, SOMEBODY = 65533, CUE_REFUSED = 0 };

static void become(uid_t user)
{
    assert_int_equal(setgroups(0, NULL), 0);
    assert_int_equal(setgid(user), 0);
    assert_int_equal(setuid(user), 0);
    /* As a program that the user had started would be. */
    prctl(PR_SET_DUMPABLE, 1);
}

static void require_root(void)
{
    if (geteuid() != 0) {
        print_message("only root can act as two users\n");
        skip();
    }
}

static void join_and_survive(player *self)
{
    assert_ok(scene_join(self, NULL, &self->comm));
    assert_works(self->comm);
    scene_pause(self);
    if (self->rank == 0)
        scene_die(self);
    assert_reports(tutti_barrier(self->comm, NULL), TUTTI_ERR_PEER_LOST, "%s", who(0));
    shrink_to(self, self->size - 1);
}

static void run_unprivileged(player *self)
{
    if (geteuid() == 0)
        become(NOBODY);
    join_and_survive(self);
}

static void an_ordinary_user_suffices(void **state)
{
    (void)state;
    for (way how = BY_ID; how < WAY_COUNT; how++)
        scene_run(&(scene){.size = 3, .play = run_unprivileged, .way = how, .joins_itself = true});
}

static bool hide_shared_directories(void)
{
    return (!unshare(CLONE_NEWNS) || !unshare(CLONE_NEWUSER | CLONE_NEWNS)) &&
           !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) &&
           !mount("none", "/dev", "tmpfs", MS_RDONLY, NULL) &&
           !mount("none", "/tmp", "tmpfs", MS_RDONLY, NULL);
}

static void run_without_dev_shm(player *self)
{
    if (!hide_shared_directories()) {
        perror("can't make a private mount namespace");
        return;
    }
    assert_int_not_equal(access("/dev/shm", F_OK), 0);
    join_and_survive(self);
}

static void no_dev_shm_or_tmp_is_needed(void **state)
{
    const char *log = scene_run(&(scene){.size = 3, .play = run_without_dev_shm, .joins_itself = true});

    (void)state;
    if (says(log, "can't make a private mount namespace")) {
        print_message("%s", log);
        skip();
    }
}

/* Rank 2 is a second user's process, which was given the id by mistake. */
static void share_an_id_between_users(player *self)
{
    become(self->rank == 2 ? SOMEBODY : NOBODY);
    const tutti_id *id = scene_id(self);
    if (self->rank == 2) {
        assert_fails(tutti_init_with_id(1, 2, id, NULL, &self->comm), TUTTI_ERR_SYSTEM,
                     "belongs to another user");
        cue_give(CUE_REFUSED);
        return;
    }
    cue_await(CUE_REFUSED);
    assert_ok(tutti_init_with_id(self->rank, 2, id, NULL, &self->comm));
    assert_works(self->comm);
}

static void another_user_cannot_join(void **state)
{
    (void)state;
    require_root();
    scene_run(&(scene){.size = 3, .play = share_an_id_between_users, .way = BY_ID, .joins_itself = true});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_ordinary_user_suffices),
        cmocka_unit_test(no_dev_shm_or_tmp_is_needed),
        cmocka_unit_test(another_user_cannot_join),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
