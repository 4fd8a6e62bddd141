package images

import (
	"regexp"
	"slices"
	"strings"
)

// evidence is how strongly its surroundings say that a text is an image's name.
type evidence int

const (
	// unlabelled text is judged by its shape alone.
	unlabelled evidence = iota
	// nearLabel is text in a list of images, or under a label with "image" among other words.
	nearLabel
	// labelled is the whole text under a label such as sidecarImage or --init-image.
	labelled
	// imageField is the whole text under the label "image" itself.
	imageField
	// podField is a field that Kubernetes defines to be an image.
	podField
)

// labelWord matches one word of camelCase, UPPER_CASE or dashed-text.
var labelWord = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+|[0-9]+`)

// wordsOf returns the words of a label, in lower case.
func wordsOf(label string) []string {
	words := labelWord.FindAllString(label, -1)
	for i, word := range words {
		words[i] = strings.ToLower(word)
	}
	return words
}

// namesImage matches the words of a label whose text is an image's name.
var namesImage = regexp.MustCompile(`(images?|\bimg)( (name|ref|reference|uri|url|override))?$|^related image `)

// evidenceOf returns what a label says of the whole text that it introduces.
func evidenceOf(label string) evidence {
	lower := strings.ToLower(label)
	if !strings.Contains(lower, "image") && !strings.Contains(lower, "img") {
		return unlabelled
	}
	words := wordsOf(label)
	switch {
	case slices.Equal(words, []string{"image"}):
		return imageField
	case namesImage.MatchString(strings.Join(words, " ")):
		return labelled
	case slices.Contains(words, "image") || slices.Contains(words, "images"):
		return nearLabel
	}
	return unlabelled
}

// holdsNoImage tells whether a key holds text for people, where an image is only an example, or
// Kubernetes' labels, whose values are too plain to be a name.
func holdsNoImage(key string) bool {
	switch key {
	case "description", "summary", "example", "examples", "labels", "matchLabels", "selector", "nodeSelector":
		return true
	}
	return false
}

// holdsContainers tells whether a key is a pod's list of containers.
func holdsContainers(key string) bool {
	return key == "containers" || key == "initContainers" || key == "ephemeralContainers"
}
