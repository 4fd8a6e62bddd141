// Package imagename reads the names of container images as a container runtime does.
package imagename

import (
	_ "crypto/sha256" // A digest is valid only if its algorithm is linked in.
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"
	"oras.land/oras-go/v2/registry"
)

// DockerHub is the registry of a name that gives none.
const DockerHub = "docker.io"

// Name is the full name of an image. It has a tag, a digest or both.
type Name struct {
	Registry, Repository, Tag, Digest string
}

// Parse fills in what a runtime assumes, so "nginx" is "docker.io/library/nginx:latest".
func Parse(text string) (Name, error) {
	rest, pinned, hasDigest := strings.Cut(text, "@")
	name := Name{Registry: DockerHub, Digest: pinned}
	if first, path, ok := strings.Cut(rest, "/"); ok && isHost(first) {
		name.Registry = Registry(first)
		rest = path
	}
	repository, tag, hasTag := strings.Cut(rest, ":")
	if name.Registry == DockerHub && !strings.Contains(repository, "/") {
		repository = "library/" + repository
	}
	if !hasTag && !hasDigest {
		tag = "latest"
	}
	name.Repository, name.Tag = repository, tag

	if hasDigest && digest.Digest(pinned).Validate() != nil {
		// What precedes the "@" could be a login, so the text is not quoted.
		return Name{}, fmt.Errorf("an image's name takes only a digest after its @; write %s", form)
	}
	parts := registry.Reference{Registry: name.Registry, Repository: repository, Reference: tag}
	badTag := hasTag && parts.ValidateReferenceAsTag() != nil
	if badTag || parts.ValidateRegistry() != nil || parts.ValidateRepository() != nil {
		return Name{}, fmt.Errorf("%q is not the name of an image; write %s", text, form)
	}
	return name, nil
}

const form = "HOST/PATH:TAG or HOST/PATH@DIGEST"

// isHost tells a registry from the first part of a repository on Docker Hub.
func isHost(text string) bool {
	return text == "localhost" || strings.ContainsAny(text, ".:")
}

// Registry returns the one spelling of a registry's host.
func Registry(host string) string {
	host = strings.ToLower(host)
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		return DockerHub
	}
	return host
}

// String returns REGISTRY/REPOSITORY, followed by :TAG and @DIGEST where they are set.
func (n Name) String() string { return n.Registry + "/" + n.Repository + n.Suffix() }

// Suffix returns what follows the repository: ":TAG", "@DIGEST" or both.
func (n Name) Suffix() string {
	var suffix string
	if n.Tag != "" {
		suffix = ":" + n.Tag
	}
	if n.Digest != "" {
		suffix += "@" + n.Digest
	}
	return suffix
}

// Path returns the image's repository below a mirror's destination, such as "quay.io/a/b".
// A repository's name cannot hold a colon, so a dash goes before a port.
func (n Name) Path() string {
	return hostInPath.Replace(n.Registry) + "/" + n.Repository
}

var hostInPath = strings.NewReplacer(":", "-", "[", "ip", "]", "")
