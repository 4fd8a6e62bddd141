package mirror

import (
	"context"
	"errors"
	"sync"

	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/sign"
	"github.com/crdsplit/crdsplit/packager/source"
)

// Options configures [Sync]. The zero value does what the config says, with the user's stored
// logins and no lock file. Where an option and the config both have a setting, the option wins.
type Options struct {
	// Sources holds the connection settings, for the destination too.
	Sources source.Options
	// LockFile is the path of the lock file, usually [Config.LockPath]. A
	// locked run, a dry run and a shard read it and never write it.
	LockFile string
	// Locked publishes exactly the versions and digests of the lock file.
	Locked bool
	// DryRun splits and compares what is new, and writes nothing. It needs no right to push.
	DryRun bool
	// Force rebuilds every version, and replaces those that differ from the rebuild.
	Force bool
	// Recheck takes the word of neither the lock file nor a seal: each version in the mirror is
	// rebuilt, or proved against upstream. Unlike Force, it replaces none.
	Recheck bool
	// Only names the entries to work on. The others keep their records in the lock file. Default: all.
	Only []string
	// Shard is the part of the mirror to work on. Default: all of it.
	Shard Shard
	// Verify has the checks for the entries that do not name their own.
	Verify sign.Policy
	// Signer signs what is published.
	Signer sign.Signer
	// Workers render the charts. Default: this process does.
	Workers *packager.Workers
	// Progress, if set, hears of each version that needed work, as it ends.
	// It is called from several goroutines.
	Progress func(*VersionReport)
}

// run is one call of Sync.
type run struct {
	Options
	config      *Config
	lock        *lock
	sources     *source.Client
	destination *oci.Store
	// cosigner is nil if nothing is to be signed by cosign, and images if no images are mirrored.
	cosigner *sign.Cosigner
	images   *imageMirror
	limits   *limits

	// claims has the entry that each version belongs to.
	claimsMu sync.Mutex
	claims   map[versionKey]*recipe
}

// Sync brings a mirror up to date. One chart's failure does not stop the
// others: see [Report.Err]. The error is for what stops the whole run, and comes
// with a report if anything may have been published, as when ctx is cancelled.
func Sync(ctx context.Context, config *Config, opts Options) (*Report, error) {
	r, err := newRun(ctx, config, opts)
	if err != nil {
		return nil, err
	}
	charts, err := r.plan()
	if err != nil {
		return nil, err
	}

	// Each chart goes its own way from here, so a slow source holds back no other.
	outputs := make([][]*output, len(charts))
	var running sync.WaitGroup
	for i, queries := range charts {
		running.Go(func() { outputs[i] = r.syncChart(ctx, queries) })
	}
	running.Wait()

	all := sortOutputs(outputs)
	report := r.report(ctx, all)
	if ctx.Err() != nil || !r.writesLock() {
		return report, ctx.Err()
	}
	r.updateLock(all)
	written, err := r.lock.write()
	if written {
		report.LockWritten = r.LockFile
	}
	return report, err
}

func (r *run) writesLock() bool {
	return r.LockFile != "" && !r.Locked && !r.DryRun && r.Shard.Count == 0
}

// newRun opens every file, key and store, so that a fault in one is found before anything is pushed.
func newRun(ctx context.Context, config *Config, opts Options) (*run, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	if opts.Locked && opts.LockFile == "" {
		return nil, errors.New("a locked run needs the path of a lock file")
	}
	opts, err := withSettings(opts, config)
	if err != nil {
		return nil, err
	}
	r := &run{Options: opts, config: config, limits: newLimits(), claims: map[versionKey]*recipe{}}
	r.lock, err = readLock(opts.LockFile)
	if err != nil {
		return nil, err
	}
	r.sources, err = source.NewClient(opts.Sources)
	if err != nil {
		return nil, err
	}
	r.destination, err = r.openStore("destination", config.Destination)
	if err != nil {
		return nil, err
	}
	if err := r.openImages(); err != nil {
		return nil, err
	}
	r.cosigner, err = opts.Signer.Cosigner(ctx, r.destination)
	if err != nil {
		return nil, err
	}
	return r, nil
}

// openStore opens the destination that the config has at the given key.
func (r *run) openStore(key, place string) (*oci.Store, error) {
	open := r.sources.Registries().Destination
	if r.DryRun {
		open = r.sources.Registries().ReadOnly
	}
	store, err := open(r.config.locate(place))
	if err != nil {
		return nil, r.config.fault(key, err)
	}
	return store, nil
}

// fault returns an error that starts with the line of a key.
func (c *Config) fault(key string, err error) error {
	faults := c.faults()
	faults.Add(key, "%w", err)
	return faults.Err()
}
