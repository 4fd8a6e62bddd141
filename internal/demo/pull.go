package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"text/tabwriter"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"helm.sh/helm/v3/pkg/chart/loader"
)

// pullAll saves every chart in the registry to dir and prints a table of them.
// It uses another client than the one that pushed them.
func pullAll(ctx context.Context, host, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	registry, err := name.NewRegistry(host, name.Insecure)
	if err != nil {
		return err
	}
	repositories, err := remote.Catalog(ctx, registry)
	if err != nil {
		return err
	}
	slices.Sort(repositories)

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "CHART\tVERSION\tBYTES\tDEPENDS ON")
	for _, repository := range repositories {
		tags, err := remote.List(registry.Repo(repository), remote.WithContext(ctx))
		if err != nil {
			return err
		}
		for _, tag := range tags {
			archive, err := pull(ctx, registry.Repo(repository).Tag(tag))
			if err != nil {
				return fmt.Errorf("pulling %s:%s: %w", repository, tag, err)
			}
			file := filepath.Join(dir, path.Base(repository)+"-"+tag+".tgz")
			if err := os.WriteFile(file, archive, 0o644); err != nil {
				return err
			}
			if err := describe(table, archive); err != nil {
				return err
			}
		}
	}
	return table.Flush()
}

// pull returns a chart's archive, which is its first layer.
func pull(ctx context.Context, tag name.Tag) ([]byte, error) {
	artifact, err := remote.Image(tag, remote.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	layers, err := artifact.Layers()
	if err != nil {
		return nil, err
	}
	content, err := layers[0].Compressed()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}

// describe writes a chart's row of the table.
func describe(table io.Writer, archive []byte) error {
	loaded, err := loader.LoadArchive(bytes.NewReader(archive))
	if err != nil {
		return err
	}
	chart := loaded.Metadata
	dependsOn := "-"
	for _, dependency := range chart.Dependencies {
		if dependency.Name == chart.Name+"-crds" {
			dependsOn = dependency.Name + ", if " + dependency.Condition
		}
	}
	fmt.Fprintf(table, "%s\t%s\t%d\t%s\n", chart.Name, chart.Version, len(archive), dependsOn)
	return nil
}
