#include "environment.h"

#include "algorithm/select.h"
#include "base/error.h"
#include "base/util.h"
#include "device/cpu/reduce.h"
#include "transport/emulation.h"

tutti_status environment_check_one(setting which)
{
    const setting_info *about = &setting_table[which];
    int index;
    double seconds;
    size_t bytes;

    if (which == SETTING_ALGORITHM)
        return selection_parse(about->name, setting_text(which), &(selection_policy){0});
    if (which == SETTING_TUNING)
        return tuning_load(setting_text(which), &(const tuning_file *){NULL});
    if (which == SETTING_EMULATE_HOSTS && *setting_text(which))
        return emulation_check(about->name, setting_text(which), 0);
    if (which == SETTING_SIMD)
        return simd_init();
    if (about->kind == SETTING_KIND_CHOICE)
        return setting_choice(which, &index);
    if (about->kind == SETTING_KIND_SECONDS)
        return setting_seconds(which, &seconds);
    return about->kind == SETTING_KIND_SIZE ? setting_size(which, &bytes) : TUTTI_OK;
}

tutti_status environment_check(void)
{
    TRY(settings_check());
    for (int i = 0; i < SETTING_COUNT; i++)
        TRY(i == SETTING_ALGORITHM
                ? selection_check_syntax(setting_table[i].name, setting_text(SETTING_ALGORITHM))
                : environment_check_one((setting)i));
    return TUTTI_OK;
}
