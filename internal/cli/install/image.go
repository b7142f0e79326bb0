package install

import (
	"fmt"
	"strings"

	"github.com/distribution/reference"

	"github.com/fairlead-lb/fairlead/internal/version"
)

// Image names the image of both roles.
type Image struct {
	Repository string `json:"repository,omitzero"`
	Tag        string `json:"tag,omitzero"`
	Digest     string `json:"digest,omitzero"`
	PullPolicy string `json:"pullPolicy,omitzero"`
}

// Set takes a reference by the rules that the kubelet applies. One without a tag keeps the present tag.
func (i *Image) Set(text string) error {
	if _, err := reference.ParseNormalizedNamed(text); err != nil {
		return fmt.Errorf("%q is no image name (%w): write it as in registry.example.com/fairlead:%s",
			text, err, version.ImageTag())
	}
	i.Repository, i.Digest, _ = strings.Cut(text, "@")
	if colon := strings.LastIndexByte(i.Repository, ':'); colon > strings.LastIndexByte(i.Repository, '/') {
		i.Repository, i.Tag = i.Repository[:colon], i.Repository[colon+1:]
	}
	return nil
}

// String returns the reference as a pod names it.
func (i Image) String() string {
	if i.Digest != "" {
		return i.Repository + ":" + i.Tag + "@" + i.Digest
	}
	return i.Repository + ":" + i.Tag
}
