package images

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// nameParts are the entries that spell one image's name between them. An absent part has no node.
type nameParts struct {
	registry, repository, image, name, tag, version, digest entry
	// labelled is set if the label of one of the parts speaks of an image.
	labelled bool
}

// partLabel matches the labels that could be of a part, which few are.
var partLabel = regexp.MustCompile(`(?i)(registry|hub|repo|repository|image|name|tag|version|digest|sha)$`)

// slot returns the part that the last word of a label stands for, or nil.
func (p *nameParts) slot(word string) *entry {
	switch word {
	case "registry", "hub":
		return &p.registry
	case "repository", "repo":
		return &p.repository
	case "image":
		return &p.image
	case "name":
		return &p.name
	case "tag":
		return &p.tag
	case "version":
		return &p.version
	case "digest", "sha":
		return &p.digest
	}
	return nil
}

// groupParts sorts entries by the image that they belong to: proxyImage goes with proxyImageTag and
// with PROXY_VERSION, under the key "proxy".
func groupParts(entries []entry) map[string]*nameParts {
	groups := map[string]*nameParts{}
	for _, e := range entries {
		isScalar := e.node.Kind == yaml.ScalarNode || e.text != ""
		if !isScalar || !partLabel.MatchString(e.label) {
			continue
		}
		words := wordsOf(e.label)
		last := len(words) - 1
		stem := slices.DeleteFunc(slices.Clone(words[:last]), isFiller)
		key := strings.Join(stem, " ")
		parts := cmp.Or(groups[key], &nameParts{})
		if slot := parts.slot(words[last]); slot != nil {
			*slot = e
			parts.labelled = parts.labelled || slices.Contains(words, "image")
			groups[key] = parts
		}
	}
	return groups
}

// isFiller tells whether a word of a label says nothing of which image is meant.
func isFiller(word string) bool { return word == "image" || word == "base" || word == "container" }

// sharedParts returns the registry and the tag that a mapping's "global" or "defaults" sets for the
// images below the mapping, or else those that were set further out.
func sharedParts(entries []entry, outer nameParts) nameParts {
	for _, e := range entries {
		if e.node.Kind != yaml.MappingNode || e.label != "global" && e.label != "defaults" {
			continue
		}
		if parts := groupParts(entriesOf(e.node))[""]; parts != nil && parts.registry.text != "" {
			return nameParts{registry: parts.registry, tag: parts.tag}
		}
	}
	return outer
}

// join records the images whose names are spread over several of the entries.
func (s *scanner) join(entries []entry, at position) {
	groups := groupParts(entries)
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		parts := groups[key]
		isComplete := parts.hasRepository(at.around) && s.joinParts(parts, at)
		hasSome := parts.repository.text != "" || parts.tag.text != ""
		if !isComplete && hasSome && at.around == imageField {
			s.notePartial(at)
		}
	}
}

// joinParts records one image, and tells whether the parts give a name with its tag or its digest.
func (s *scanner) joinParts(parts *nameParts, at position) bool {
	around := unlabelled
	if parts.labelled || at.around > unlabelled {
		around = labelled
	}
	text, used := parts.spell(around, at.shared)
	if shapeOf(text).suffix == "" && !hasMarker(text) {
		return false
	}
	if len(used) == 1 {
		return true // One entry holds the whole name, and is read like any other text.
	}
	if !s.mention(text, around, mentionID{field: used[0].field, word: 1}) {
		return false
	}
	for _, e := range used {
		s.joined[e.node] = true
	}
	// Only the application knows how it puts the parts of its own configuration together, or which
	// registry it puts before a lone name.
	isLoneName := used[0] == parts.name && shapeOf(text).isBare()
	if text != used[0].text && (at.embedding > 0 || isLoneName) {
		s.mentions[len(s.mentions)-1].Confidence = Guess
	}
	return true
}

// hasRepository tells whether the parts say which image they are of. Nearly everything has a name,
// so a name by itself counts only where a label says so, or if it has a slash.
func (p *nameParts) hasRepository(around evidence) bool {
	if p.repository.text != "" || p.image.text != "" {
		return true
	}
	isNear := around == nearLabel && (p.registry.text != "" || strings.Contains(p.name.text, "/"))
	return p.name.text != "" && (p.labelled || around >= labelled || isNear)
}

// spell puts the parts together. It returns the entries that went into the name, the main one first.
func (p *nameParts) spell(around evidence, shared nameParts) (string, []entry) {
	text, used := p.spellRepository(around)
	registry, tag := p.registry, nonEmpty(p.tag)
	if around > unlabelled {
		// Without a label, a repository and a version are more often those of a chart.
		tag = cmp.Or(tag, nonEmpty(p.version))
	}
	if registry.text == "" && around > unlabelled && shapeOf(text).host == "" && shapeOf(text).suffix == "" {
		registry = cmp.Or(nonEmpty(shared.registry), registry)
		tag = cmp.Or(tag, nonEmpty(shared.tag))
	}
	// An empty registry counts as used, since a value that fills it in changes nothing but the name.
	if registry.node != nil && (registry.text == "" || shapeOf(text).host == "" && isRegistry(registry.text)) {
		text = path.Join(registry.text, text)
		used = append(used, registry)
	}
	if tag.text != "" && shapeOf(text).suffix == "" {
		separator := ":"
		if strings.HasPrefix(tag.text, "sha256:") {
			separator = "@"
		}
		text += separator + tag.text
		used = append(used, tag)
	}
	if p.digest.text != "" && !strings.Contains(text, "@") {
		text += "@sha256:" + strings.TrimPrefix(p.digest.text, "sha256:")
		used = append(used, p.digest)
	}
	return text, used
}

// isRegistry tells a registry's address from a switch or a title under the same key.
func isRegistry(text string) bool { return shapeOf(text+"/image").host != "" || hasMarker(text) }

// spellRepository returns what stands between the registry and the tag.
func (p *nameParts) spellRepository(around evidence) (string, []entry) {
	repository, last := nonEmpty(p.repository), nonEmpty(p.image)
	// Beside a full repository, a name is only the title of a list's item.
	isShort := !strings.Contains(shapeOf(repository.text).path, "/")
	isOrganization := isShort && path.Base(repository.text) != p.name.text
	if last.text == "" && around > unlabelled && isOrganization {
		last = nonEmpty(p.name)
	}
	switch {
	case last.text == "":
		return repository.text, []entry{repository}
	case repository.text == "" || shapeOf(last.text).host != "":
		return last.text, []entry{last}
	case !shapeOf(last.text).isBare() && !isRegistry(repository.text):
		return last.text, []entry{last} // The repository is of something else, such as the source code.
	}
	return path.Join(repository.text, last.text), []entry{last, repository}
}

// nonEmpty returns the zero entry for one that has no text, so that cmp.Or passes over it.
func nonEmpty(e entry) entry {
	if e.text == "" {
		return entry{}
	}
	return e
}
