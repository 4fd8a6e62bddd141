package images

import (
	"regexp"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/internal/imagename"
)

// shape holds the parts of a name as they are written, with nothing filled in.
type shape struct {
	host, path string
	// suffix is ":TAG", "@DIGEST", both or neither.
	suffix string
}

func shapeOf(text string) shape {
	s := shape{path: text}
	first, rest, hasSlash := strings.Cut(text, "/")
	if hasSlash && (first == "localhost" || strings.ContainsAny(first, ".:")) {
		s.host = first
		s.path = rest
	}
	if end := strings.IndexAny(s.path, ":@"); end >= 0 {
		s.suffix = s.path[end:]
		s.path = s.path[:end]
	}
	return s
}

// isBare tells whether the name is a single word, as Docker Hub's official images are.
func (s shape) isBare() bool { return s.host == "" && !strings.Contains(s.path, "/") }

// withoutSuffix returns a written name less its tag and digest.
func withoutSuffix(text string) string { return strings.TrimSuffix(text, shapeOf(text).suffix) }

// These expressions describe what real images look like, and what else fits the grammar of their names.
var (
	// releaseTag is a tag that a port, a count or a label's value would hardly be.
	releaseTag = regexp.MustCompile(`^(v\d|v?\d+\.\d|(latest|stable|edge|main|master|nightly)\b|(sha-)?[0-9a-f]{7,}$)`)
	portTag    = regexp.MustCompile(`^(80|443|\d{4,5})$`)
	// registryHost is a host that says that it is a registry, by one of its labels.
	registryHost = regexp.MustCompile(`registry|(^|[.-])(docker|quay|harbor|images?|oci|[a-z]{0,3}cr|azurecr)[.:-]`)
	// otherHost serves source code, or prefixes Kubernetes' own labels, or is a Service, or is a file.
	otherHost = regexp.MustCompile(`^(github\.com|gitlab\.com|bitbucket\.org|gopkg\.in|(sigs\.)?k8s\.io)$` +
		`|(^|\.)(golang\.org|kubernetes\.io)$|\.(d|conf|ya?ml|json|\d+[a-z]\w*)$`)
	serviceHost = regexp.MustCompile(`\.svc(\.|:|$)|^(localhost|127\.0\.0\.1|0\.0\.0\.0)(:|$)`)
	// otherPath is a version of an API, a media type, an address or a file.
	otherPath = regexp.MustCompile(`(^|/)v\d+((alpha|beta)\d+)?$|^(application|text|image|tcp|udp)/[^/]*$` +
		`|^sha(256|512)$|^[\d./]+$|\.(png|jpe?g|gif|svg|ico|webp|iso|img|qcow2|go|py|sh|ya?ml|json|conf|txt|log)$`)
)

// placeholders stand in an image field for "none" or for "filled in later".
var placeholders = []string{"auto", "none", "default", "true", "false", "null", "nil"}

// judge tells whether a word names an image, and how surely.
func judge(word string, around evidence) (imagename.Name, Confidence, bool) {
	if slices.Contains(placeholders, word) {
		return imagename.Name{}, "", false
	}
	name, err := imagename.Parse(word)
	if err != nil {
		return name, "", false
	}
	confidence := confidenceOf(shapeOf(word), name, around)
	return name, confidence, confidence != ""
}

// confidenceOf returns "" for a valid name that is more probably something else.
func confidenceOf(s shape, name imagename.Name, around evidence) Confidence {
	switch {
	case around == podField:
		return Certain
	case name.Digest != "":
		return Likely
	case otherHost.MatchString(s.host):
		return ""
	case around >= labelled && s.suffix != "" && !s.isBare():
		return Likely
	case otherPath.MatchString(s.path) && !registryHost.MatchString(s.host):
		return ""
	case s.suffix == "":
		// A runtime would pull "latest", but the reader of this text may well add a tag of its own.
		return guessIf(around == imageField || around == labelled && !s.isBare())
	case s.isBare():
		return confidenceOfBare(s, name.Tag, around)
	case around > unlabelled:
		return Likely
	case s.host == "":
		return guessIf(releaseTag.MatchString(name.Tag) && strings.Count(s.path, "/") == 1)
	case registryHost.MatchString(s.host):
		return Guess
	}
	// An address such as api.svc:8080/jobs:run has a word where an image has a version.
	hasVersion := releaseTag.MatchString(name.Tag)
	isDeep := strings.Contains(s.path, "/") && strings.ContainsAny(name.Tag, "0123456789")
	return guessIf(hasVersion || isDeep && !serviceHost.MatchString(s.host))
}

// confidenceOfBare judges a text such as redis:7, which reads the same as a host and its port.
func confidenceOfBare(s shape, tag string, around evidence) Confidence {
	switch {
	case strings.Contains(s.path, "."):
		return ""
	case portTag.MatchString(tag):
		return guessIf(around == imageField)
	case around >= labelled:
		return Likely
	}
	return guessIf(around == nearLabel && releaseTag.MatchString(tag))
}

func guessIf(plausible bool) Confidence {
	if plausible {
		return Guess
	}
	return ""
}
