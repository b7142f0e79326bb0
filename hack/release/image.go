package main

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/fairlead-lb/fairlead/internal/version"
)

// writeImages writes one tarball for each platform, in the format that Docker, containerd, kind and k3s all load.
func (r *release) writeImages(ctx context.Context) error {
	tag, err := r.tag()
	if err != nil {
		return err
	}
	for _, p := range r.platforms {
		image, err := r.image(ctx, p)
		if err != nil {
			return err
		}
		err = r.write("fairlead-image-"+p.suffix()+".tar", func(w io.Writer) error {
			return tarball.Write(tag, image, w)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// push sends all platforms under one tag, with the credentials that docker login stored.
func (r *release) push(ctx context.Context) error {
	tag, err := r.tag()
	if err != nil {
		return err
	}
	index := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, p := range r.platforms {
		image, err := r.image(ctx, p)
		if err != nil {
			return err
		}
		system, arch, variant := p.parts()
		descriptor := v1.Descriptor{Platform: &v1.Platform{OS: system, Architecture: arch, Variant: variant}}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: descriptor})
	}
	err = remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
	if err != nil {
		return fmt.Errorf("pushing %s: %w", tag, err)
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	fmt.Fprintf(r.log, "pushed %s@%s\n", tag, digest)
	return nil
}

func (r *release) tag() (name.Tag, error) {
	tag, err := name.NewTag(r.repository + ":" + version.Tag(r.version))
	if err != nil {
		return tag, fmt.Errorf("IMAGE %q must be a name with no tag, in lower case, as in "+
			"registry.example.com/fairlead: %w", r.repository, err)
	}
	return tag, nil
}

func (r *release) labels() map[string]string {
	labels := map[string]string{
		"org.opencontainers.image.title":    "fairlead",
		"org.opencontainers.image.version":  r.version,
		"org.opencontainers.image.licenses": "Apache-2.0",
	}
	// GitHub shows an image on the page of the repository that this label names.
	if r.url != "" {
		labels["org.opencontainers.image.source"] = r.url
	}
	return labels
}

// image returns an image that holds the binary and nothing else.
func (r *release) image(ctx context.Context, p platform) (v1.Image, error) {
	binary, err := r.compile(ctx, p)
	if err != nil {
		return nil, err
	}
	// Given a plain tar, the library would compress it anew for each use.
	var packed bytes.Buffer
	if err := writeTarGz(&packed, []file{{"fairlead", 0o755, binary}}); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(packed.Bytes())), nil
	})
	if err != nil {
		return nil, err
	}
	system, arch, variant := p.parts()
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: system, Architecture: arch, Variant: variant,
		Created: v1.Time{Time: fixedTime},
		RootFS:  v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/fairlead"},
			User:       "65534:65534",
			Labels:     r.labels(),
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}
