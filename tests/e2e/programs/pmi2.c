/* Speaks PMI-2 through Slurm's own client library, and prints what it has learnt of the next rank. */
#include <slurm/pmi2.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) if ((call) != PMI2_SUCCESS) { fprintf(stderr, "%s failed\n", #call); exit(1); }

int main(void)
{
    int spawned, size, rank, appnum, length, found;
    char job[256], key[64], value[1024], mapping[1024], leader[1024];
    CHECK(PMI2_Init(&spawned, &size, &rank, &appnum));
    CHECK(PMI2_Job_GetId(job, sizeof job));
    CHECK(PMI2_Info_GetJobAttr("PMI_process_mapping", mapping, sizeof mapping, &found));
    if (atoi(getenv("SLURM_LOCALID")) == 0)
        CHECK(PMI2_Info_PutNodeAttr("leader", getenv("SLURMD_NODENAME")));
    CHECK(PMI2_Info_GetNodeAttr("leader", leader, sizeof leader, &found, 1));
    sprintf(key, "of-%d", rank);
    sprintf(value, "rank;%d", rank);
    CHECK(PMI2_KVS_Put(key, value));
    CHECK(PMI2_KVS_Fence());
    sprintf(key, "of-%d", (rank + 1) % size);
    CHECK(PMI2_KVS_Get(job, PMI2_ID_NULL, key, value, sizeof value, &length));
    printf("%d/%d %s %s %s\n", rank, size, leader, value, mapping);
    CHECK(PMI2_Finalize());
    return 0;
}
