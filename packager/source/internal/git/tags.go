package git

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
)

const tagPrefix = "refs/tags/"

// Tag is a tag's name and the commit that it led to when it was listed.
type Tag struct{ Name, Commit string }

func (t Tag) hash() string {
	if len(t.Commit) == hex.EncodedLen(sha256.Size) {
		return "sha256"
	}
	return "sha1"
}

// Tags lists the repository's tags, in the order of their names, and fetches nothing.
func (r *Remote) Tags(ctx context.Context) ([]Tag, error) {
	w, err := r.newWorkspace(ctx, "sha1")
	if err != nil {
		return nil, err
	}
	defer w.remove()
	list, err := w.output(ctx, "ls-remote", "--tags", "--", r.url)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; check that `git ls-remote` can read it without asking", r, err)
	}

	var tags []Tag
	for line := range strings.Lines(list) {
		object, name, ok := strings.Cut(strings.TrimSpace(line), "\t"+tagPrefix)
		if !ok {
			continue
		}
		// An annotated tag is listed twice: first as itself, and then as NAME^{} with its commit.
		name = strings.TrimSuffix(name, "^{}")
		if last := len(tags) - 1; last >= 0 && tags[last].Name == name {
			tags = tags[:last]
		}
		tags = append(tags, Tag{Name: name, Commit: object})
	}
	return tags, nil
}
