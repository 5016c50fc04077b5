_target_: src.model.Classifier
hidden: []
rate: 0.05
