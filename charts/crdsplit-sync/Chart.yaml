apiVersion: v2
name: crdsplit-sync
description: Runs `crdsplit sync` on a schedule, as a CronJob with one Pod for each shard
type: application
version: 0.2.0
appVersion: "0.2.0"
# Retries for each index of a Job are on by default from 1.29.
kubeVersion: ">=1.29.0-0"
