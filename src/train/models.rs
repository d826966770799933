//! The models that training starts from, and the files that it ends in.

use super::{Layout, Recipe, Settings, architectures, head};
use crate::{
    Result,
    error::ensure,
    fit::Weights,
    gan::{Discriminator, Generator, Hints, Metadata, Pair, Prior, identity},
    onnx::Model,
};

#[derive(Clone)]
pub struct Models {
    pub pair: Pair,
    /// As their files have them, whole.
    pub generator: Model,
    pub discriminator: Model,
}

impl Models {
    /// A network that is not given is made anew, for samples of this `layout`.
    pub fn new(
        generator: Option<(Generator, Model)>,
        discriminator: Option<Model>,
        layout: &Layout,
        settings: &Settings,
        hints: &Hints,
    ) -> Result<Self> {
        ensure!(
            generator.iter().all(|(loaded, _)| loaded.guide.is_none()),
            "a generator that is fed or moves inner tensors cannot be trained"
        );
        let (loaded, generator) = match (generator, settings.recipe) {
            (Some(given), Recipe::Kernel | Recipe::Gan | Recipe::Paper) => given,
            (given, recipe) => {
                ensure!(given.is_none(), "an energy model has no generator; leave out --gen");
                ensure!(
                    recipe != Recipe::Kernel,
                    "give the generator with --gen, or train one with --recipe gan or paper"
                );
                ensure!(hints.class.is_none(), "new networks take no class label; leave out --class");
                let mut model = identity(&layout.sizes, layout.range);
                if recipe != Recipe::Energy {
                    ensure!(hints.range.is_none(), "a new generator's pixels run from -1 to 1; leave out --range");
                    model = architectures::generator(layout, settings)?;
                    Metadata::set(&mut model, "prior", hints.prior.unwrap_or_default());
                    Metadata::set(&mut model, "range", layout.is_picture().then_some(layout.range));
                }
                (Generator::new(&model, &Hints { image_shape: None, ..*hints })?, model)
            }
        };
        ensure!(
            discriminator.is_some() || settings.recipe != Recipe::Kernel,
            "give the discriminator to fine-tune with --disc, or train a new one with --recipe gan or paper"
        );
        let discriminator = discriminator.map_or_else(|| architectures::discriminator(layout, settings), Ok)?;
        let fitting = Discriminator::new(&discriminator, &loaded).map_err(|error| error.about("discriminator"))?;
        Ok(Self { pair: Pair { generator: loaded, discriminator: fitting }, generator, discriminator })
    }

    /// With the kernel named in the discriminator's metadata: the head that it has, a new one, or its score.
    pub(super) fn with_kernel(&self, settings: &Settings) -> Result<Self> {
        let mut models = self.clone();
        if !self.pair.discriminator.has_head() {
            let kernel = match settings.kernel_outputs {
                0 => self.pair.discriminator.network.model().outputs[0].name.clone(),
                outputs => head::attach(&mut models.discriminator, &self.pair, outputs, settings.seed)?,
            };
            Metadata::set(&mut models.discriminator, "kernel", kernel);
        }
        let Generator { prior, hints, .. } = self.pair.generator;
        // The usual prior may be only a guess.
        if settings.recipe.trains_generator() && (hints.prior.is_some() || prior != Prior::default()) {
            Metadata::set(&mut models.generator, "prior", prior);
        }
        if settings.recipe == Recipe::Energy {
            Metadata::set(&mut models.discriminator, "range", Metadata::of(&self.generator)?.range);
        }
        Metadata::set(&mut models.discriminator, "flight", settings.flight());
        models.pair.discriminator = Discriminator::new(&models.discriminator, &self.pair.generator)?;
        Ok(models)
    }

    /// With other values for some of each network's weights.
    pub fn with_weights(&self, generator: &Weights, discriminator: &Weights) -> Result<Self> {
        let mut pair = self.pair.refitted(discriminator)?;
        if !generator.is_empty() {
            pair.generator.network = pair.generator.network.with_weights(generator)?;
        }
        Ok(Self {
            pair,
            generator: self.generator.with_weights(generator)?,
            discriminator: self.discriminator.with_weights(discriminator)?,
        })
    }
}
